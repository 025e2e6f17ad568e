#include "graph/operations/neural/regions.h"

#include "graph/backward.h"
#include "graph/operands.h"

namespace trainer {
namespace {

using kernels::Divisor;

int words_for(std::int64_t boxes) {
  return static_cast<int>((boxes + kernels::kBoxesInAWord - 1) / kernels::kBoxesInAWord);
}

/// The boxes and their levels are the inputs from `first` on.
kernels::Regions regions_of(const RoiAlign& align, std::size_t level, const Operands& io,
                            std::size_t first) {
  const RoiAlign::Level& map = align.levels[level];
  return {.boxes = io.in(first).as<kernels::Box>(),
          .levels = io.in(first + 1),
          .level = static_cast<float>(level),
          .scale = map.scale,
          .per_sample = Divisor(align.boxes),
          .bins = Divisor(align.bins),
          .height = Divisor(map.height),
          .width = Divisor(map.width),
          .channels = io.out().matrix.columns};
}

/// (dy, boxes, levels) -> (the gradient of one feature map, which boxes reach its lines)
struct RoiAlignGradient {
  static constexpr Traits kTraits{.name = "roi_align_gradient"};
  RoiAlign align;
  std::size_t level;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const kernels::Regions regions = regions_of(align, level, io, 1);
    const kernels::LineMarks marks{io.out(1).as<std::uint32_t>(),
                                   Divisor(regions.height.value() + regions.width.value()),
                                   Divisor(words_for(align.boxes))};
    launcher.map({io.out(1).count(), 1}, kernels::MarkLines{{}, regions, marks});
    launcher.map(io.out().matrix, kernels::RoiAlignGradient{regions, marks, io.in(0), io.out()});
  }
};

}  // namespace

void NonMaxSuppression::launch(const Operands& io, kernels::Launcher& launcher) const {
  const auto [lists, count] = io.out().matrix;
  const int words = words_for(count);
  auto* marks = io.out(1).as<std::uint32_t>();
  launcher.map(
      {lists * count * words, 1},
      kernels::MarkOverlaps{
          {}, io.in(0).as<kernels::Box>(), marks, Divisor(count), Divisor(words), threshold});
  launcher.map({lists, count},
               kernels::SuppressNonMaxima{
                   {}, marks, io.out(2).as<std::uint32_t>(), io.out().as<float>(), count, words});
}

void RoiAlign::launch(const Operands& io, kernels::Launcher& launcher) const {
  // A box whose size is NaN has no level.
  if (levels.size() > 1) launcher.map(io.out().flat(), kernels::Fill{io.out(), NAN});
  for (std::size_t level = 0; level < levels.size(); ++level) {
    launcher.map(io.out().matrix, kernels::RoiAlign{regions_of(*this, level, io, levels.size()),
                                                    io.in(level), io.out()});
  }
}

void RoiAlign::differentiate(Backward& backward) const {
  Graph& graph = backward.graph();
  TensorIds inputs{backward.gradient(), backward.input(levels.size())};
  if (levels.size() > 1) inputs.push_back(backward.input(levels.size() + 1));
  for (std::size_t level = 0; level < levels.size(); ++level) {
    const TensorSpec& map = graph.spec(backward.input(level));
    const TensorSpec marks{{map.shape[0], map.shape[1] + map.shape[2], words_for(boxes)}};
    backward.give(
        level, graph.add_node(Operation(RoiAlignGradient{*this, level}), inputs, {map, marks})[0]);
  }
}

TensorId non_max_suppression(Graph& graph, TensorId boxes, float threshold) {
  const std::int64_t lists = graph.shape(boxes)[0];
  const std::int64_t count = graph.shape(boxes)[1];
  const std::int64_t words = words_for(count);
  return graph.add_node(Operation(NonMaxSuppression{threshold}), {boxes},
                        {{{lists, count}}, {{lists, words, count}}, {{lists, words}}})[0];
}

TensorId roi_align(Graph& graph, const std::vector<FeatureMap>& maps, TensorId boxes,
                   TensorId levels, std::int64_t bins) {
  ensure(static_cast<bool>(levels) == (maps.size() > 1), "levels choose among several maps");
  const Shape& listed = graph.shape(boxes);
  RoiAlign operation{{}, static_cast<int>(listed[1]), static_cast<int>(bins)};
  TensorIds inputs;
  for (const FeatureMap& map : maps) {
    const Shape& shape = graph.shape(map.values);
    operation.levels.push_back({static_cast<int>(shape[1]), static_cast<int>(shape[2]), map.scale});
    inputs.push_back(map.values);
  }
  inputs.insert(inputs.end(), {boxes, levels});
  const TensorSpec& first = graph.spec(maps[0].values);
  const DataType type = first.type == DataType::u8 ? DataType::f32 : first.type;
  return graph.add(std::move(operation), inputs,
                   {{listed[0] * listed[1], bins, bins, first.channels()}, type});
}

}  // namespace trainer
