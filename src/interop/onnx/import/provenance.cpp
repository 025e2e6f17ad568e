#include "interop/onnx/import/provenance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <tuple>

#include "interop/onnx/import/tensors.h"

namespace trainer::onnx::importing {
namespace {

using Vocabulary = std::set<std::string>;

const Vocabulary kLayerWeights{"bias", "weight"};
const Vocabulary kRunningStatistics{"moving_mean", "moving_variance", "running_mean",
                                    "running_var"};
const Vocabulary kStatisticWords{"mean", "means", "mu",  "sigma",   "std",
                                 "stds", "stdev", "var", "variance"};
const Vocabulary kConstantWords{"anchors",  "basis",  "blur",     "buf",   "buffer", "const",
                                "constant", "coords", "cos",      "eps",   "filt",   "fixed",
                                "freq",     "freqs",  "frozen",   "grid",  "mask",   "pe",
                                "running",  "sin",    "sinusoid", "sobel", "window"};
const Vocabulary kParameterWords{"beta",  "bias", "emb",       "embed",   "embedding", "embeddings",
                                 "gamma", "gain", "learnable", "learned", "log",       "logit",
                                 "param", "pos",  "query",     "token",   "weight",    "weights"};
/// PyTorch's operators that change values, after which it names their results.
const Vocabulary kChangingOperators{
    "abs",     "add",     "clamp",    "div",  "exp",        "linalg", "log",    "matmul", "mean",
    "mm",      "mul",     "neg",      "pow",  "reciprocal", "relu",   "repeat", "rsqrt",  "rsub",
    "sigmoid", "softmax", "softplus", "sqrt", "sub",        "sum",    "tanh",   "where"};

/// "weight" of "fc.weight", and "y" of "model/add/y:0".
std::string last_part(const std::string& name) {
  const std::string part = name.substr(name.find_last_of("./") + 1);
  return lower_case(part.substr(0, part.find(':')));
}

std::string scope_of(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

bool has_word(const std::string& part, const Vocabulary& words) {
  return std::ranges::any_of(split(part, '_'), [&](const auto& it) { return words.contains(it); });
}

/// Neither training nor a random start leaves round numbers, or pairs of a sine and a cosine.
bool looks_designed(const Floats& values, float resolution) {
  constexpr std::size_t kFewest = 4;
  if (values.size() < kFewest || std::ranges::count(values, values[0]) == std::ssize(values)) {
    return false;
  }
  const auto is_round = [&](float value) {
    return std::floor(value / resolution) == value / resolution;
  };
  if (std::ranges::all_of(values, is_round)) return true;
  double squares = 0;
  for (const float value : values) {
    if (std::abs(value) > 1) return false;
    squares += static_cast<double>(value) * value;
  }
  return std::abs(squares / static_cast<double>(values.size()) - 0.5) < 1e-4;
}

}  // namespace

Learning learning_of(Evidence evidence, ReadAs reading) {
  const bool is_usual = reading == ReadAs::weight || reading == ReadAs::learnt;
  switch (evidence) {
    case Evidence::constant: return Learning::fixed;
    case Evidence::statistic:
      return reading == ReadAs::preparation ? Learning::fixed : Learning::guessed_fixed;
    case Evidence::likely_constant: return Learning::guessed_fixed;
    case Evidence::unclear:
      return reading == ReadAs::preparation ? Learning::guessed_fixed : Learning::guessed_trained;
    case Evidence::unnamed:
      if (reading == ReadAs::weight) return Learning::trained;
      return is_usual ? Learning::guessed_trained : Learning::guessed_fixed;
    case Evidence::likely_parameter: return Learning::guessed_trained;
    default: return Learning::trained;
  }
}

Provenances::Provenances(const Model& model) : is_from_pytorch_(model.producer == "pytorch") {
  const Graph& graph = model.graph;
  const auto signature = model.metadata.find("pkg.torch.export.ExportedProgram.graph_signature");
  if (signature != model.metadata.end()) read_signature(signature->second);
  is_from_dynamo_ = !is_parameter_.empty() || std::ranges::any_of(graph.nodes, [](const Node& it) {
    return it.metadata.contains("namespace");
  });
  has_initializers_ = std::ranges::any_of(
      graph.initializers, [](const Tensor& tensor) { return tensor.floats.size() > 1; });
  if (!is_parameter_.empty()) read_foldings(graph);
  if (!is_parameter_.empty() || !is_from_pytorch_) return;
  // A simplifier leaves the results of nodes as initializers.
  merges_equal_arrays_ =
      is_from_dynamo_ || std::ranges::any_of(graph.initializers, [](const Tensor& tensor) {
        return tensor.name.starts_with('/');
      });
  has_folded_arrays_ = std::ranges::any_of(graph.initializers, [&](const Tensor& tensor) {
    return tensor.floats.size() > 1 && is_made_up(tensor.name);
  });
  find_frozen_norms(graph);
  find_transposes(graph);
}

/// Its entries read like "p_fc_weight: PARAMETER target='fc.weight'".
void Provenances::read_signature(const std::string& text) {
  const Names parts = split(text, '\'');
  bool is_parameter = false;
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    is_parameter |= parts[i].find("PARAMETER") != std::string::npos;
    if (!parts[i].ends_with("target=")) continue;
    const bool is_saved_buffer = parts[i].ends_with("BUFFER target=") && i + 2 < parts.size() &&
                                 !parts[i + 2].starts_with("persistent=False");
    if (is_parameter || is_saved_buffer) state_.insert(parts[i + 1]);
    is_parameter_.try_emplace(parts[i + 1], is_parameter);
    is_parameter = false;
  }
}

/// The optimiser of PyTorch's newer exporter lists all that went into an array that it has made.
void Provenances::read_foldings(const Graph& graph) {
  std::map<std::string, std::int64_t> sizes;
  for (const Tensor& tensor : graph.initializers) sizes[tensor.name] = count_of(tensor);
  Vocabulary folded_away;
  for (const auto& [name, metadata] : graph.value_metadata) {
    const auto list = metadata.find("pkg.onnxscript.optimizer.folded_from");
    if (list == metadata.end() || is_parameter_.contains(name)) continue;
    Provenance& made = known_[name] = {.name = name, .is_folded = true};
    for (const std::string& source : split(list->second + "'" + name, '\'')) {
      const auto listed = is_parameter_.find(source);
      if (listed == is_parameter_.end()) {
        made.is_entangled |= kChangingOperators.contains(source.substr(0, source.find('_')));
        continue;
      }
      folded_away.insert(source);
      has_folded_arrays_ |= state_.contains(source);
      if (!listed->second || made.evidence == Evidence::parameter) continue;
      made.name = source;
      made.evidence = Evidence::parameter;
      if (sizes.contains(source)) made.size = sizes[source];
    }
  }
  merges_equal_arrays_ = false;
  for (const auto& [name, is_parameter] : is_parameter_) {
    if (sizes.contains(name) || folded_away.contains(name)) continue;
    merges_equal_arrays_ |= is_parameter;
    has_lost_batch_norms_ |= name.ends_with("running_var");
  }
  const auto is_norm = [](const Node& node) { return node.op_type == "BatchNormalization"; };
  has_lost_batch_norms_ &= std::ranges::none_of(graph.nodes, is_norm);
  has_lost_batch_norms_ |= std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto rule = node.metadata.find("pkg.onnxscript.rewriter.rule_name");
    return rule != node.metadata.end() && rule->second.find("BatchNorm") != std::string::npos;
  });
}

/// A frozen batch norm spells out its arithmetic, and its weight and bias are buffers. Folded, it
/// is a scale and a shift straight after a convolution.
void Provenances::find_frozen_norms(const Graph& graph) {
  const auto freeze = [&](const std::string& name) {
    known_[name] = {name, Evidence::likely_constant};
  };
  Vocabulary convolved;
  std::map<std::string, std::string> scales;  // By the product.
  for (const Node& node : graph.nodes) {
    if (node.op_type == "BatchNormalization" || node.op_type == "Identity") continue;
    for (const std::string& input : node.inputs) {
      if (!input.ends_with("running_var")) continue;
      freeze(scope_of(input) + "weight");
      freeze(scope_of(input) + "bias");
    }
    if (node.inputs.size() < 2 || node.outputs.empty()) continue;
    if (node.op_type.starts_with("Conv")) convolved.insert(node.outputs[0]);
    if (!node.inputs[1].starts_with("onnx::")) continue;
    if (node.op_type == "Mul" && convolved.contains(node.inputs[0])) {
      scales[node.outputs[0]] = node.inputs[1];
    } else if (node.op_type == "Add" && scales.contains(node.inputs[0])) {
      freeze(scales[node.inputs[0]]);
      freeze(node.inputs[1]);
    }
  }
}

/// Folding stores a tied matrix a second time, transposed.
void Provenances::find_transposes(const Graph& graph) {
  using Corners = std::tuple<std::size_t, float, float>;
  const auto corners = [](const Floats& values) {
    return Corners{values.size(), values.front(), values.back()};
  };
  const auto is_matrix = [](const Tensor& tensor) {
    return tensor.shape.size() == 2 && tensor.floats.size() > 1 &&
           std::islessgreater(tensor.floats.front(), tensor.floats.back());
  };
  std::map<Corners, const Tensor*> named;
  for (const Tensor& tensor : graph.initializers) {
    if (is_matrix(tensor) && !is_made_up(tensor.name)) named[corners(tensor.floats)] = &tensor;
  }
  for (const Tensor& tensor : graph.initializers) {
    if (!is_matrix(tensor) || !is_made_up(tensor.name)) continue;
    const auto twin = named.find(corners(tensor.floats));
    if (twin == named.end() || transposed(*twin->second, {1, 0}).floats != tensor.floats) continue;
    (known_[tensor.name] = of_initializer(twin->second->name, *twin->second)).is_folded = true;
  }
}

bool Provenances::is_made_up(const std::string& name) const {
  if (!is_parameter_.empty() || !is_from_pytorch_) return true;
  const auto starts = [&](const char* start) { return name.starts_with(start); };
  return std::ranges::any_of(std::array{"onnx::", "/", "_v_"}, starts) ||
         parse_integer(name).has_value() || (is_from_dynamo_ && starts("val_"));
}

Evidence Provenances::guess(const std::string& name, const Tensor& tensor) const {
  const std::string part = last_part(name);
  const bool is_authors = !is_made_up(name);
  if (kRunningStatistics.contains(part)) return Evidence::constant;
  // Also an LSTM's "weight_ih_l0".
  if (is_parameter_.empty() && kLayerWeights.contains(part.substr(0, part.find('_')))) {
    return Evidence::parameter;
  }
  if (tensor.shape.empty() && (is_from_dynamo_ || !is_authors)) {
    const bool is_variable = name.find("ReadVariableOp") != std::string::npos;
    return is_variable ? Evidence::unclear : Evidence::constant;
  }
  const bool is_learnt = has_word(part, kParameterWords);
  if (has_word(part, kStatisticWords) && !is_learnt) return Evidence::statistic;
  // People who build a graph by hand give their weights round values too, though seldom whole ones.
  if (looks_designed(tensor.floats, is_from_pytorch_ ? 1.0F / 256 : 1)) {
    return Evidence::likely_constant;
  }
  if (!is_authors) {
    // TensorFlow names a literal after the argument that it is.
    const bool is_literal = name.ends_with("/x:0") || name.ends_with("/y:0");
    return is_literal || part.starts_with("constant") ? Evidence::statistic : Evidence::unnamed;
  }
  if (has_word(part, kConstantWords) && !part.ends_with("token")) return Evidence::likely_constant;
  return is_learnt ? Evidence::likely_parameter : Evidence::unclear;
}

Provenance Provenances::of_initializer(const std::string& name, const Tensor& tensor) const {
  if (!is_floating(tensor.type)) return {name};
  if (const auto listed = is_parameter_.find(name); listed != is_parameter_.end()) {
    return {name, listed->second ? Evidence::parameter : Evidence::constant, count_of(tensor)};
  }
  if (const auto known = known_.find(name); known != known_.end()) return known->second;
  const bool is_folded = is_from_pytorch_ && is_made_up(name);
  return {name, guess(name, tensor), is_folded ? INT64_MAX : count_of(tensor), false, is_folded};
}

bool Provenances::is_state(const std::string& name) const {
  return is_parameter_.empty() ? !is_made_up(name) : state_.contains(name);
}

Provenance Provenances::of_literal(const std::string& name, const Tensor& tensor) const {
  if (tensor.floats.empty() || tensor.shape.empty() || is_from_dynamo_) return {};
  // Some exporters keep all weights in nodes.
  if (!has_initializers_) return of_initializer(name, tensor);
  return is_from_pytorch_ || count_of(tensor) == 1 ? Provenance{}
                                                   : Provenance{name, Evidence::statistic};
}

bool Provenances::is_alias(const Node& identity) const {
  return is_from_pytorch_ && !is_from_dynamo_ && !is_made_up(identity.outputs.at(0));
}

}  // namespace trainer::onnx::importing
