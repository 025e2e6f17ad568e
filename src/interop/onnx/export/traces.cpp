#include "interop/onnx/export/traces.h"

#include <fmt/format.h>

#include "graph/operations/neural/attention.h"
#include "interop/onnx/export/whole_convolutions.h"

namespace trainer::to_onnx {
namespace {

using Trace = Traces::Trace;
using Shapes = std::vector<Shape>;

constexpr const char* kRemedy = "Fix the sizes with --input-shape. The batch stays free.";
// Neither is 1, for which some operations are left out.
constexpr std::int64_t kBatch = 2;
constexpr std::int64_t kOtherBatch = 3;

Trace trace(const Model& model, std::int64_t batch, const Shapes& shapes) {
  Trace result{.input_shapes = shapes};
  result.lowered =
      model.lower(result.graph, {.local_batch = {batch, batch}, .input_shapes = shapes});
  result.graph = with_whole_convolutions(result.graph);
  result.graph = with_plain_attention(result.graph, [](const Attention&) { return false; });
  for (const TensorId output : result.lowered.outputs) {
    if (!result.graph.location(output)) result.graph.place(output, {Region::results});
  }
  result.graph.prune();
  return result;
}

/// A model may need some of its free sizes to be equal.
enum class Tied { none, inputs, all };

/// Each free size is `base` plus an odd multiple of `step`.
Shapes filled_in(const Model& model, std::int64_t base, std::int64_t step, Tied tied) {
  Shapes shapes;
  std::int64_t multiple = 1;
  for (const ModelInput& input : model.inputs()) {
    if (tied == Tied::inputs) multiple = 1;
    for (std::int64_t& size : shapes.emplace_back(input.shape)) {
      if (size != kFree) continue;
      size = base + step * multiple;
      if (tied != Tied::all) multiple += 2;
    }
  }
  return shapes;
}

/// With a step for each power of two, every stride meets both odd and even sizes.
std::deque<Trace> traces_from(const Model& model, std::int64_t base) {
  constexpr std::int64_t kLongestStep = 4096;
  std::deque<Trace> traces;
  for (std::int64_t step = 1; step <= kLongestStep; step *= 2) {
    for (const Tied tied : {Tied::none, Tied::inputs, Tied::all}) {
      const Shapes shapes = filled_in(model, base, step, tied);
      if (std::ranges::count(traces, shapes, &Trace::input_shapes) > 0) continue;
      try {
        traces.push_back(trace(model, kBatch, shapes));
      } catch (const InputError&) {
        continue;  // The model does not take these sizes.
      }
    }
  }
  return traces;
}

std::size_t node_count(const Trace& trace) { return trace.graph.nodes().size(); }

/// The first node that not all traces have. Null if they are equally long.
const Node* first_extra_node(const std::deque<Trace>& traces) {
  const auto& [shortest, longest] = std::ranges::minmax_element(traces, {}, node_count);
  if (node_count(*shortest) == node_count(*longest)) return nullptr;
  return &*std::ranges::mismatch(longest->graph.nodes(), shortest->graph.nodes(), {}, &Node::layer,
                                 &Node::layer)
               .in1;
}

std::deque<Trace> traces_of_free_sizes(const Model& model) {
  constexpr std::size_t kFewestTraces = 3;
  std::vector<Node> disagreements;
  // These distances keep a size fitting, where the strides are powers of two.
  for (const std::int64_t distance : {0, 64, 192, 448, 960}) {
    std::deque<Trace> traces = traces_from(model, model.fitting_size() + distance);
    if (traces.size() < kFewestTraces) continue;
    // That may be chance, as a resize to the size that a trace has is left out of its graph.
    const Node* extra = first_extra_node(traces);
    if (!extra) return traces;
    disagreements.push_back(*extra);
  }
  if (!disagreements.empty()) refuse_free_size(disagreements.back());
  throw InputError("the model's input has free sizes, but its layers take only a few of them.",
                   kRemedy);
}

TensorIds twin_tensors(const Trace& first, const Trace& other) {
  TensorIds twins(first.graph.tensor_count());
  const auto pair = [&](const TensorIds& ours, const TensorIds& theirs) {
    for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
      TensorId& twin = twins[ours[i].index];
      if (twin && twin != theirs[i]) return false;
      twin = theirs[i];
    }
    return true;
  };
  pair(first.lowered.inputs, other.lowered.inputs);
  pair(first.lowered.values, other.lowered.values);
  ensure(node_count(first) == node_count(other), "a graph's structure does not follow the batch");
  for (std::size_t n = 0; n < node_count(first); ++n) {
    const Node& ours = first.graph.nodes()[n];
    const Node& theirs = other.graph.nodes()[n];
    const bool is_alike = ours.operation.type() == theirs.operation.type() &&
                          ours.inputs.size() == theirs.inputs.size();
    if (!is_alike || !pair(ours.inputs, theirs.inputs)) refuse_free_size(ours);
    pair(ours.outputs, theirs.outputs);
  }
  return twins;
}

}  // namespace

void refuse_free_size(const Node& node) {
  throw InputError(
      fmt::format("layer {} cannot be written to ONNX for all the sizes that the model's input "
                  "leaves free.",
                  in_quotes(node.layer)),
      kRemedy);
}

Traces::Traces(const Model& model) {
  if (model.has_free_sizes()) {
    traces_ = traces_of_free_sizes(model);
  } else {
    traces_.push_back(trace(model, kBatch, {}));
  }
  traces_.push_back(trace(model, kOtherBatch, traces_.front().input_shapes));
  for (Trace& each : traces_) each.tensors = twin_tensors(traces_.front(), each);
  find_sizes();
  find_sole_readers();
}

void Traces::find_sizes() {
  sizes_.resize(graph().tensor_count());
  for (int index = 0; index < graph().tensor_count(); ++index) {
    for (std::size_t axis = 0; axis < graph().shape({index}).size(); ++axis) {
      Shape values;
      for (const Trace& each : traces_) {
        // Only scratch tensors lack a twin.
        const TensorId twin = each.tensors[index];
        values.push_back(twin ? each.graph.shape(twin).at(axis) : 0);
      }
      sizes_[index].push_back(Size::traced(std::move(values)));
    }
  }
}

void Traces::find_sole_readers() {
  sole_readers_.resize(graph().tensor_count());
  std::vector<int> reads(graph().tensor_count());
  for (const TensorId output : lowered().outputs) ++reads[output.index];
  for (const Node& node : graph().nodes()) {
    for (const TensorId input : node.inputs) {
      sole_readers_[input.index] = ++reads[input.index] == 1 ? &node : nullptr;
    }
  }
}

std::vector<const Node*> Traces::twins(const Node& node) const {
  std::vector<const Node*> nodes;
  nodes.reserve(traces_.size());
  for (const Trace& each : traces_) {
    nodes.push_back(each.graph.producer(each.tensors[node.outputs[0].index]));
  }
  return nodes;
}

}  // namespace trainer::to_onnx
