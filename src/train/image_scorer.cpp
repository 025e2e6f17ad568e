#include "train/image_scorer.h"

#include <algorithm>

#include "data/shapes.h"
#include "device/cpu/cpu_device.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "step/compiler.h"

namespace trainer {

ImageScorer::Compiled::Compiled(const Objective& objective, const Tiles& tiles, std::int64_t image)
    : image_size(tiles.grid(image).image_size()),
      data(tiles.data().joined(image_size, tiles.whole_outputs(image))),
      layout(data.fields().placed(1, 0)),
      input_bytes(layout.bytes) {
  Lowered model;
  for (const Shape& shape : data.geometry().outputs) {
    output_offsets.push_back(input_bytes);
    model.outputs.push_back(graph.source({with_batch(1, shape)}, {{Region::input, input_bytes}}));
    model.masks.emplace_back();
    input_bytes += aligned(element_count(shape) * sizeof(float));
  }
  const Measured measured = objective.lower(graph, model, truths_in(graph, layout, 1), {1, 1});
  Location place = MemoryMap::kResults;
  for (const TensorId sums : measured.totals) {
    store(graph, sums, place);
    place = place + graph.spec(sums).bytes();
  }
}

void ImageScorer::Compiled::allocate(Device& device) {
  program = std::make_unique<Program>(fuse(std::move(graph), fusion_target(device)), device);

  PerRegion<std::size_t> bytes = program->plan().bytes;
  bytes[Region::input] = input_bytes;
  for (std::size_t r = 0; r < kRegionCount; ++r) {
    memory.values[r] = device.allocate_pinned(aligned(bytes.values[r]));
  }
  data.begin_batch(layout, memory[Region::input].get());
}

ImageScorer::ImageScorer(const Objective& objective, const Tiles& tiles, Session& session)
    : objective_(objective),
      tiles_(tiles),
      own_device_(session.device().info().is_gpu() ? open_cpu_device({}) : nullptr),
      device_(own_device_ ? *own_device_ : session.device()) {}

std::uint64_t ImageScorer::bytes_for(const Objective& objective, const Tiles& tiles) {
  Compiled largest(objective, tiles, tiles.largest_image());
  Graph graph = fuse(std::move(largest.graph), {});
  graph.prune();
  const std::vector<std::size_t> no_workspaces(graph.nodes().size());
  std::uint64_t target = 0;  // On the scratch, before it becomes floats in the batch.
  for (const Column& column : tiles.data().columns().targets) {
    const Shape shape = column.shape();
    if (!is_spatial(shape)) continue;
    target = std::max(target, column.bytes_of(with_last(largest.image_size, shape.back())));
  }
  return largest.input_bytes + plan_memory(graph, no_workspaces).bytes[Region::arena] + target;
}

void ImageScorer::add(std::int64_t image, const std::vector<Sample>& outputs, Totals& totals,
                      Evaluator* evaluator) {
  if (!compiled_ || compiled_->image_size != tiles_.grid(image).image_size()) {
    compiled_.reset();
    compiled_ = std::make_unique<Compiled>(objective_, tiles_, image);
    compiled_->allocate(device_);
  }
  PerRegion<std::byte*> memory;
  std::ranges::transform(compiled_->memory.values, memory.values.begin(), &Buffer::get);
  const BatchRow row{compiled_->layout, memory[Region::input], 0};
  compiled_->data.read(image, 0, row, scratch_);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    std::ranges::copy(outputs[k].memory(), row.batch + compiled_->output_offsets[k]);
  }
  if (evaluator) {
    evaluator->add_image(image, row, without_batch(outputs[0].shape()), outputs[0].values<float>());
  }
  compiled_->program->run(memory, {});
  totals.add(reinterpret_cast<const float*>(memory[Region::results]));
}

}  // namespace trainer
