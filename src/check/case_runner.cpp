#include "check/case_runner.h"

#include <algorithm>
#include <span>

#include "base/waiter.h"
#include "device/weight_packing.h"
#include "graph/backward.h"
#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

/// NaN in every floating-point type.
constexpr std::byte kUntouched{0xff};

}  // namespace

CaseRunner::CaseRunner(const Case& problem, Device& device, DataType activations, Memory memory,
                       const std::optional<FusionTarget>& target)
    : problem_(problem), device_(device), gradients_(problem.inputs.size()) {
  Graph graph;
  TensorIds sources;
  TensorIds converted;
  for (const CaseInput& input : problem.inputs) {
    const Slice slice = inputs_.emplace_back(reserve(input.spec.bytes()));
    const TensorId source =
        sources.emplace_back(graph.source(input.spec, {{Region::input, slice.offset}}));
    // A copy even in fp32, so that an in-place operation has something to overwrite.
    converted.push_back(input.role == CaseInput::Role::activation
                            ? cast(graph, affine(graph, source, 1), activations)
                            : source);
  }
  const TensorIds results = problem.build(graph, converted, activations);
  for (const TensorId result : results) outputs_.push_back(keep(graph, result));
  if (problem.has_gradients()) add_gradients(graph, sources, results[0]);

  for (const Node& node : graph.nodes()) {
    if (memory == Memory::planned || node.operation.traits().is_view) continue;
    for (const TensorId output : node.outputs) {
      if (graph.location(output)) continue;
      graph.place(output, {Region::input, reserve(graph.spec(output).bytes()).offset});
    }
  }
  program_ =
      std::make_unique<Program>((device.info().abilities.packs_weights ? pack_and_fuse : fuse)(
                                    std::move(graph), target.value_or(fusion_target(device))),
                                device);
  const Slice arena = reserve(program_->plan().bytes[Region::arena]);
  memory_ = device.allocate(bytes_);
  PerRegion<std::byte*> regions;
  regions[Region::input] = memory_.get();
  regions[Region::arena] = memory_.get() + arena.offset;
  enqueue_ = [this, regions] { program_->run(regions, {}); };
}

CaseRunner::Slice CaseRunner::reserve(std::size_t bytes) {
  const Slice slice = all_.emplace_back(Slice{bytes_, bytes});
  bytes_ += aligned(bytes) + kAlignment;
  return slice;
}

CaseRunner::Slice CaseRunner::keep(Graph& graph, TensorId tensor) {
  const TensorId copy = affine(graph, cast(graph, tensor, DataType::f32), 1);
  const Slice slice = reserve(graph.spec(copy).bytes());
  graph.place(copy, {Region::input, slice.offset});
  return slice;
}

void CaseRunner::add_gradients(Graph& graph, const TensorIds& sources, TensorId output) {
  const TensorSpec spec{graph.shape(output)};
  cotangent_ = spread_values(spec.count(), 5);
  cotangent_slice_ = reserve(spec.bytes());
  const TensorId seed =
      affine(graph, graph.source(spec, {{Region::input, cotangent_slice_.offset}}), 1);
  TensorIds wanted;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (problem_.inputs[i].role == CaseInput::Role::fixed) continue;
    wanted.push_back(sources[i]);
    positions.push_back(i);
  }
  differentiate(graph, {{output, seed}}, wanted, [&](std::size_t w, TensorId gradient) {
    gradients_[positions[w]] = keep(graph, gradient);
  });
}

Arrays CaseRunner::inputs(int variant) const {
  Arrays all;
  for (const CaseInput& input : problem_.inputs) all.push_back(input.values(variant));
  return all;
}

void CaseRunner::capture() { enqueue_ = device_.capture(enqueue_); }

CaseRunner::Results CaseRunner::run(const Arrays& inputs) {
  std::vector<std::byte> image(bytes_, kUntouched);
  const auto put = [&](Slice slice, const std::vector<float>& values) {
    std::ranges::copy(std::as_bytes(std::span(values)), &image[slice.offset]);
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) put(inputs_[i], inputs[i]);
  put(cotangent_slice_, cotangent_);

  const std::unique_ptr<Event> finished = device_.make_event();
  device_.copy(memory_.get(), image.data(), bytes_, Stream::compute);
  enqueue_();
  device_.copy(image.data(), memory_.get(), bytes_, Stream::compute);
  finished->record(Stream::compute);
  Waiter().wait("the device", [&] { return finished->done(); });

  const auto take = [&](const std::vector<Slice>& slices) {
    Arrays arrays;
    for (const Slice slice : slices) {
      std::vector<float>& values = arrays.emplace_back(slice.bytes / sizeof(float));
      std::copy_n(&image[slice.offset], slice.bytes,
                  std::as_writable_bytes(std::span(values)).begin());
    }
    return arrays;
  };
  Results results{take(outputs_), take(gradients_)};
  require_guards(std::move(image));
  return results;
}

void CaseRunner::require_guards(std::vector<std::byte> image) const {
  for (const Slice slice : all_) std::fill_n(&image[slice.offset], slice.bytes, kUntouched);
  if (std::ranges::count(image, kUntouched) != std::ssize(image)) {
    throw RunError("it wrote outside its tensors.", "Please report this fault in trainer.");
  }
}

}  // namespace trainer
