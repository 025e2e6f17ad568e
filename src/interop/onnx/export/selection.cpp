// The operations that choose among rows or boxes. Their places are floats, and ONNX's are int64.

#include "graph/operations/selection.h"

#include "graph/inspection.h"
#include "graph/operations/neural/regions.h"
#include "interop/onnx/export/rules.h"

namespace trainer::to_onnx {
namespace {

constexpr onnx::Type kIndex = onnx::Type::int64;

void write_top_k(Translation& to, const Node& node) {
  const std::string k = to.list({to.sizes(node.outputs[0]).back()}, node);
  to.define(node.outputs[0], to.cast(to.add_node("TopK", {to.read(node.inputs[0]), k}, {}, 2)[1]));
}

void write_take_rows(Translation& to, const Node& node) {
  const std::string places =
      to.add("Unsqueeze", {to.cast(to.read(node.inputs[1]), kIndex), to.integers({2})});
  to.define(node.outputs[0],
            to.add("GatherND", {to.read(node.inputs[0]), places}, {{"batch_dims", 1}}));
}

/// NonMaxSuppression wants scores, and lists the boxes that it keeps.
void write_non_max_suppression(Translation& to, const Node& node) {
  const Sizes& result = to.sizes(node.outputs[0]);
  const std::string count = to.scalar(result[1], node);
  const std::string of_one_class = to.list({result[0], 1, result[1]}, node);
  const std::string falling = to.cast(to.add("Range", {count, to.integer(0), to.integer(-1)}));
  const std::string kept =
      to.add("NonMaxSuppression",
             {to.read(node.inputs[0]), to.add("Expand", {falling, of_one_class}),
              to.list({result[1]}, node),
              to.initializer("", {1}, {descriptor<NonMaxSuppression>(node).threshold})});
  const std::string ones = to.filled(to.add("Shape", {kept}, {{"end", 1}}), 1);
  const std::string flags = to.add("ScatterND", {to.filled(of_one_class, 0), kept, ones});
  to.define(node.outputs[0], to.add("Squeeze", {flags, to.integers({1})}));
}

/// Each level pools its own boxes, and the results go back to the boxes' places.
void write_roi_align(Translation& to, const Node& node) {
  const auto& align = descriptor<RoiAlign>(node);
  const std::size_t levels = align.levels.size();
  const Axes order = channels_first(4);
  const TensorId y = node.outputs[0];
  const std::string boxes = to.add("Reshape", {to.read(node.inputs[levels]), to.integers({-1, 4})});
  const std::string per_sample = to.scalar(to.sizes(node.inputs[levels])[1], node);
  const std::string level_of_box =
      levels == 1 ? to.filled(to.list({to.sizes(y)[0]}, node), 0)
                  : to.add("Reshape", {to.read(node.inputs[levels + 1]), to.integers({-1})});
  Names places;
  Names pooled;
  for (std::size_t level = 0; level < levels; ++level) {
    const float scale = to.traces().setting(
        node, [&](const Node& twin) { return descriptor<RoiAlign>(twin).levels[level].scale; });
    const std::string is_here =
        to.add("Equal", {level_of_box, to.number(static_cast<float>(level))});
    const std::string here = to.add("Squeeze", {to.add("NonZero", {is_here}), to.integers({0})});
    places.push_back(here);
    pooled.push_back(to.add("RoiAlign",
                            {to.read(node.inputs[level], order), to.add("Gather", {boxes, here}),
                             to.add("Div", {here, per_sample})},
                            {{"coordinate_transformation_mode", "half_pixel"},
                             {"output_height", align.bins},
                             {"output_width", align.bins},
                             {"sampling_ratio", 2},
                             {"spatial_scale", scale}}));
  }
  const Names inputs{
      to.filled(to.list(in_order(to.sizes(y), order), node), 0),
      to.add("Unsqueeze", {to.add("Concat", places, {{"axis", 0}}), to.integers({1})}),
      to.add("Concat", pooled, {{"axis", 0}})};
  to.define(y, to.add("ScatterND", inputs), order);
}

}  // namespace

Rules selection_rules() {
  return {{operation_type<TopK>(), write_top_k},
          {operation_type<TakeRows>(), write_take_rows},
          {operation_type<NonMaxSuppression>(), write_non_max_suppression},
          {operation_type<RoiAlign>(), write_roi_align}};
}

}  // namespace trainer::to_onnx
