#include "device/weight_packing.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "graph/inspection.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/step/repack.h"

namespace trainer {
namespace {

using kernels::Packing;

bool has_16_bits(DataType type) { return type == DataType::bf16 || type == DataType::f16; }

Packing flat_packing(const TensorSpec& spec) {
  return Packing::flat(static_cast<int>(spec.count()));
}

Packing filter_packing(const Convolution& p) {
  std::int64_t taps = 1;
  for (const WindowAxis& axis : p.window) taps *= axis.size;
  const auto channels = static_cast<int>(p.in_channels / p.groups);
  return {static_cast<int>(taps),
          channels,
          static_cast<int>(p.out_channels),
          0,
          channels,
          channels + static_cast<int>(p.zero_channels)};
}

TensorSpec packed_filter_spec(const Convolution& p) {
  TensorSpec spec{{p.out_channels}, p.type};
  for (const WindowAxis& axis : p.window) spec.shape.push_back(axis.size);
  spec.shape.push_back(filter_packing(p).padded);
  return spec;
}

/// cuDNN would pad x too, but once for each pass, and then has no fast engine with an epilogue.
/// The padded copy must not outgrow the result.
std::int64_t zero_channels_for(const Convolution& p) {
  constexpr std::int64_t kTensorCoreChannels = 8;
  const bool gains = p.pass != Convolution::Pass::input_gradient && has_16_bits(p.type) &&
                     p.groups == 1 && p.in_channels < kTensorCoreChannels &&
                     element_count(input_shape(p.window, 1, kTensorCoreChannels)) <=
                         element_count(output_shape(p.window, 1, p.out_channels));
  return gains ? kTensorCoreChannels - p.in_channels : 0;
}

/// Whether `part` is some of the input channels of the filter `whole`, packed in this way.
bool is_channel_range(const Shape& part, const Shape& whole, const Packing& packing) {
  if (part.size() < 2) return false;
  const std::size_t axis = part.size() - 2;
  Shape widened = part;
  widened[axis] = whole[axis];
  return widened == whole && part[axis] == packing.channels && part.back() == packing.filters;
}

/// The tensor whose values a copy or a cast has stored in `y`, or null.
TensorId copied_tensor(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  if (!applies(node, ScalarOp::copy) || node->inputs.empty()) return {};
  const TensorSpec& from = graph.spec(node->inputs[0]);
  const bool is_float = from.type == DataType::f32 || has_16_bits(from.type);
  return is_float && from.count() == graph.spec(y).count() ? node->inputs[0] : TensorId{};
}

/// A graph being written again, whose first node packs whatever no other node has to compute.
class PackedGraph {
 public:
  explicit PackedGraph(const Graph& graph) : original_(graph), result_(graph.without_nodes()) {}

  TensorId new_tensor(TensorSpec spec) { return result_.source(std::move(spec)); }
  void append(Node node) { nodes_.push_back(std::move(node)); }

  /// `x` as `reader`, which comes next, wants it.
  TensorId pack(TensorId x, const Packing& packing, const TensorSpec& spec, const Node& reader) {
    x = original_.owner(x);
    const auto [first, end] = known_.equal_range(x);
    for (auto known = first; known != end; ++known) {
      const auto& [how, packed] = known->second;
      if (how == packing && result_.spec(packed).type == spec.type) return packed;
    }
    const TensorId packed = new_tensor(spec);
    known_.insert({x, {packing, packed}});
    if (original_.producer(x)) {
      append({Operation(Repack{.moves = {{packing}}}),
              {x},
              {packed},
              reader.layer,
              reader.is_backward});
    } else {
      pack_first(x, packing, packed);
    }
    return packed;
  }

  /// Takes a node's work into the first one, if it packs nothing that has to be computed.
  bool merge(const Node& node) {
    const auto* repack = node.operation.as<Repack>();
    const auto is_computed = [&](TensorId x) { return original_.producer(x) != nullptr; };
    if (!repack || repack->unpacks || std::ranges::any_of(node.inputs, is_computed)) return false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      pack_first(node.inputs[i], repack->moves[i].packing, node.outputs[i]);
    }
    return true;
  }

  Graph finish() && {
    result_.append({Operation(std::move(first_)), std::move(sources_), std::move(packed_)});
    for (Node& node : nodes_) result_.append(std::move(node));
    result_.prune();
    return std::move(result_);
  }

 private:
  void pack_first(TensorId x, const Packing& packing, TensorId packed) {
    first_.moves.push_back({packing, packed_.size()});
    sources_.push_back(x);
    packed_.push_back(packed);
  }

  const Graph& original_;
  Graph result_;
  std::vector<Node> nodes_;
  std::multimap<TensorId, std::pair<Packing, TensorId>> known_;
  Repack first_;
  TensorIds sources_, packed_;
};

/// One of the arrays that add up to a variable's gradient.
struct GradientTerm {
  TensorId tensor;
  Packing packing;
  bool is_filter = false;
  int round = 0;
};
using GradientTerms = std::vector<GradientTerm>;

/// The gradients that wait to be unpacked together.
class PendingGradients {
 public:
  explicit PendingGradients(const Graph& graph) : graph_(graph) {}

  /// `packed` has taken the place of `plain` as a convolution's result.
  void note_filter(TensorId plain, TensorId packed, const Packing& packing) {
    filters_[plain] = {packed, packing, true};
  }

  /// True if it will now write this tensor, which its producer then must not.
  bool take_over(TensorId gradient) {
    const std::optional<Location>& place = graph_.location(gradient);
    if (!place || place->region != Region::gradients) return false;
    GradientTerms terms = expand(gradient, kMostTerms);
    // Whatever has a fixed place could change meanwhile, except the sum of earlier micro-batches.
    const auto is_unsuitable = [&](const GradientTerm& term) {
      const std::optional<Location> at = place_of(term);
      return term.tensor == gradient ||
             (at && (at->region != place->region || at->offset != place->offset));
    };
    if (std::ranges::any_of(terms, is_unsuitable) || !assign_rounds(terms)) return false;
    for (const GradientTerm& term : terms) {
      repack_.moves.push_back({term.packing, outputs_.size(), term.round});
      inputs_.push_back(term.tensor);
    }
    outputs_.push_back(gradient);
    bytes_ += graph_.spec(gradient).bytes();
    starts_[place->offset + graph_.spec(gradient).bytes()] = place->offset;
    return true;
  }

  bool are_due_before(const Node& node) const {
    const auto is_waiting = [&](TensorId input) {
      const std::optional<Location>& place = graph_.location(graph_.owner(input));
      if (!place || place->region != Region::gradients) return false;
      const auto next = starts_.upper_bound(place->offset);
      return next != starts_.end() && next->second < place->offset + graph_.spec(input).bytes();
    };
    return bytes_ > kMostBytes || node.operation.traits().has_effect ||
           std::ranges::any_of(node.inputs, is_waiting);
  }

  void unpack_into(PackedGraph& result) {
    if (outputs_.empty()) return;
    result.append({Operation(std::exchange(repack_, {.unpacks = true})), std::exchange(inputs_, {}),
                   std::exchange(outputs_, {}), "", true});
    bytes_ = 0;
    starts_.clear();
  }

 private:
  // All terms stay in memory while they wait, so there are limits to both.
  static constexpr std::size_t kMostTerms = 4;
  static constexpr std::size_t kMostBytes = 16U << 20U;

  std::optional<Location> place_of(const GradientTerm& term) const {
    return term.is_filter ? std::nullopt : graph_.location(graph_.owner(term.tensor));
  }

  GradientTerms terms_of(TensorId x, std::size_t most) const {
    x = graph_.owner(x);
    if (graph_.location(x) || graph_.spec(x).type != DataType::f32) return {plain_term(x)};
    return expand(x, most);
  }

  GradientTerm plain_term(TensorId x) const { return {x, flat_packing(graph_.spec(x))}; }

  /// Looks through what has computed the fp32 tensor x.
  GradientTerms expand(TensorId x, std::size_t most) const {
    if (filters_.contains(x)) return {filters_.at(x)};
    if (const TensorId original = copied_tensor(graph_, x)) return terms_of(original, most);
    const Node* node = graph_.producer(x);
    const auto is_alike = [&](TensorId input) {
      const TensorSpec& spec = graph_.spec(input);
      return spec.type == DataType::f32 && spec.count() == graph_.spec(x).count();
    };
    if (most > 1 && applies(node, ScalarOp::add) &&
        std::ranges::count_if(node->inputs, is_alike) == 2) {
      const GradientTerms later = terms_of(node->inputs[1], most - 1);
      GradientTerms terms = terms_of(node->inputs[0], most - later.size());
      terms.insert(terms.end(), later.begin(), later.end());
      return terms;
    }
    const std::optional<Padded> padded = as_padded(graph_, x);
    if (!padded || !filters_.contains(padded->source)) return {plain_term(x)};
    GradientTerm term = filters_.at(padded->source);
    const Shape& whole = graph_.shape(x);
    if (!is_channel_range(graph_.shape(padded->source), whole, term.packing)) {
      return {plain_term(x)};
    }
    term.packing.channels = static_cast<int>(whole[whole.size() - 2]);
    term.packing.first = static_cast<int>(padded->before[whole.size() - 2]);
    return {term};
  }

  /// Round 0 takes one whole term, or else slices that lie side by side. False if they leave a gap.
  bool assign_rounds(GradientTerms& terms) const {
    std::ranges::stable_sort(terms, {}, [&](const GradientTerm& term) {
      return std::tuple(!place_of(term), term.packing.count < term.packing.channels,
                        term.packing.first);
    });
    const Packing whole = terms[0].packing;
    int written = 0;
    int rounds = 0;
    for (GradientTerm& term : terms) {
      const Packing& p = term.packing;
      const bool is_next =
          p.first == written && p.channels == whole.channels && p.rows == whole.rows;
      if (is_next) written += p.count;
      term.round = is_next ? 0 : ++rounds;
    }
    return written == whole.channels;
  }

  const Graph& graph_;
  std::map<TensorId, GradientTerm> filters_;
  Repack repack_{.unpacks = true};
  TensorIds inputs_, outputs_;
  std::map<std::size_t, std::size_t> starts_;  ///< Of the outputs, by their ends.
  std::size_t bytes_ = 0;
};

/// What it makes needless, such as a matrix's cast or a filter's slice, is left to pruning.
class WeightPacking {
 public:
  explicit WeightPacking(const Graph& graph) : graph_(graph), result_(graph), gradients_(graph) {}

  Graph run() && {
    for (const Node& node : graph_.nodes()) {
      if (gradients_.are_due_before(node)) gradients_.unpack_into(result_);
      if (const auto* convolution = node.operation.as<Convolution>()) {
        add_convolution(node, *convolution);
      } else if (node.operation.as<Matmul>()) {
        add_product(node);
      } else if (!node.is_backward || node.outputs.size() != 1 ||
                 !gradients_.take_over(node.outputs[0])) {
        result_.append(node);
      }
    }
    gradients_.unpack_into(result_);
    return std::move(result_).finish();
  }

 private:
  void add_convolution(Node node, Convolution p) {
    p.zero_channels = zero_channels_for(p);
    node.operation = Operation(p);
    if (p.zero_channels > 0) node.inputs[0] = with_zero_channels(node, p);
    if (p.pass != Convolution::Pass::weight_gradient) {
      node.inputs[1] = packed_filter(node, p);
      result_.append(std::move(node));
      return;
    }
    const TensorId packed = result_.new_tensor(packed_filter_spec(p));
    const TensorId plain = std::exchange(node.outputs[0], packed);
    result_.append(node);
    gradients_.note_filter(plain, packed, filter_packing(p));
    if (gradients_.take_over(plain)) return;
    result_.append({Operation(Repack{true, {{filter_packing(p)}}}),
                    {packed},
                    {plain},
                    node.layer,
                    node.is_backward});
  }

  TensorId with_zero_channels(const Node& node, const Convolution& p) {
    const TensorSpec padded{input_shape(p.window, p.batch, p.in_channels + p.zero_channels),
                            p.type};
    Packing packing = filter_packing(p);
    packing.rows = static_cast<int>(padded.count() / padded.channels());
    packing.filters = 1;
    return result_.pack(node.inputs[0], packing, padded, node);
  }

  TensorId packed_filter(const Node& node, const Convolution& p) {
    TensorId w = node.inputs[1];
    Packing packing = filter_packing(p);
    const Node* maker = graph_.producer(w);
    if (maker && maker->operation.is<ops::Slice>() &&
        is_channel_range(graph_.shape(w), graph_.shape(maker->inputs[0]), packing)) {
      w = maker->inputs[0];
      packing.channels = static_cast<int>(graph_.shape(w)[p.window.size()]);
      packing.first = static_cast<int>(slice_begin_of(*maker)[p.window.size()]);
    }
    return result_.pack(w, packing, packed_filter_spec(p), node);
  }

  void add_product(Node node) {
    const TensorSpec& matrix = graph_.spec(node.inputs[1]);
    const TensorId variable = copied_tensor(graph_, node.inputs[1]);
    if (variable && !graph_.producer(graph_.owner(variable)) && has_16_bits(matrix.type)) {
      node.inputs[1] = result_.pack(variable, flat_packing(matrix), matrix, node);
    }
    result_.append(std::move(node));
  }

  const Graph& graph_;
  PackedGraph result_;
  PendingGradients gradients_;
};

/// Only fusion knows which biases a library will add.
Graph pack_biases(const Graph& graph) {
  PackedGraph result(graph);
  for (Node node : graph.nodes()) {
    if (result.merge(node)) continue;
    const bool calls_library = node.operation.is<Convolution, Matmul>();
    if (calls_library && node.epilogue.has_bias && has_16_bits(graph.spec(node.outputs[0]).type)) {
      EpilogueInputs inputs = node.epilogue_inputs();
      const TensorSpec narrow{graph.shape(inputs.bias), graph.spec(node.outputs[0]).type};
      inputs.bias = result.pack(inputs.bias, flat_packing(narrow), narrow, node);
      node.set_epilogue(inputs);
    }
    result.append(std::move(node));
  }
  return std::move(result).finish();
}

}  // namespace

Graph pack_and_fuse(Graph graph, const FusionTarget& target) {
  graph.prune();
  return pack_biases(fuse(WeightPacking(graph).run(), target));
}

}  // namespace trainer
