// LSTM, GRU and RNN. With D directions and G gates:
//
//   inputs   X (steps, batch, features), W (D, G units, features), R (D, G units, units),
//            B (D, 2 G units), the lengths, and the first h and c (D, batch, units)
//   outputs  Y (steps, D, batch, units), and the last h and c

#include <array>

#include "interop/onnx/import/names.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

enum Input : std::size_t { sequence, kernel, recurrent_kernel, bias, lengths, first_state };

class Recurrence {
 public:
  explicit Recurrence(Call& call)
      : call_(call),
        type_(call.op() == "RNN" ? "SimpleRNN" : call.op()),
        // ONNX has an LSTM's output gate second, and Keras last.
        gates_(type_ == "LSTM"  ? Integers{0, 2, 3, 1}
               : type_ == "GRU" ? Integers{0, 1, 2}
                                : Integers{0}),
        direction_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        states_(type_ == "LSTM" ? 2 : 1),
        units_(call.shape(recurrent_kernel).at(2)),
        resets_after_(call.integer("linear_before_reset", 0) != 0) {
    call.require(call.integer("hidden_size", units_) == units_ && call.flow(sequence).rank() == 3,
                 "has sizes that do not fit each other");
    if (call.integer("layout", 0) != 0) Call::refuse("has a layout of 1, which is not supported");
  }

  Values add() {
    const Flow x = arranged(call_, call_.flow(sequence), {1, 0, 2});
    if (call_.has(lengths) &&
        !is_filled_with(call_.tensor(lengths), static_cast<double>(x.shape[0]))) {
      Call::refuse("has sequences of different lengths", "Export it without packed sequences.");
    }
    Names inputs = first_states(x);
    inputs.insert(inputs.begin(), x.layer);
    std::map<std::string, Weight> weights;
    add_weights(0, directions_ == 1 ? "" : "forward/", x.shape[2], weights);
    Settings settings = cell_settings();
    if (directions_ == 2) {
      add_weights(1, "backward/", x.shape[2], weights);
      settings = {{"layer", map_of({{type_.c_str(), map_of(settings)}})}};
    }
    return outputs_of(call_.add_weighted(directions_ == 2 ? "Bidirectional" : type_, settings,
                                         inputs, weights, call_.constant(kernel).origin.name),
                      x);
  }

 private:
  std::int64_t width() const { return std::ssize(gates_) * units_; }

  /// An exporter may compute zeros for a layer that has none.
  bool has_bias() const {
    return call_.has(bias) && (call_.constant(bias).origin.evidence != Evidence::constant ||
                               !is_filled_with(call_.tensor(bias), 0));
  }

  /// One direction's part of an input, as (groups, gates * units, rest) with Keras's gates.
  Tensor part(Input input, std::int64_t direction, std::int64_t groups, std::int64_t rest) const {
    Tensor all = converted(call_.tensor(input), Type::float32);
    all.shape = {directions_, groups, std::ssize(gates_), units_, rest};
    call_.require(count_of(all) == std::ssize(all.floats), "has weights that do not fit its input");
    Tensor one = picked_along(picked_along(all, 0, {direction}), 2, gates_);
    one.shape = {groups * width(), rest};
    return one;
  }

  void add_weights(std::int64_t direction, const std::string& scope, std::int64_t features,
                   std::map<std::string, Weight>& weights) {
    const auto matrix = [&](Input input, std::int64_t rows) {
      return weight_of(transposed(part(input, direction, 1, rows), {1, 0}),
                       call_.constant(input).origin);
    };
    weights[scope + "kernel"] = matrix(kernel, features);
    weights[scope + "recurrent_kernel"] = matrix(recurrent_kernel, units_);
    name_array(weights[scope + "kernel"], key_of("weight_ih", direction));
    name_array(weights[scope + "recurrent_kernel"], key_of("weight_hh", direction));
    if (!has_bias()) return;
    Tensor both = part(bias, direction, 2, 1);
    both.shape = {2, width()};
    const Tensor apart = both;
    if (!resets_after_) {
      const Tensor second = picked_along(both, 0, {1});
      has_two_biases_ |= !is_filled_with(second, 0) || call_.context().is_from_pytorch;
      both.shape = {width()};
      both.floats.resize(width());
      std::ranges::transform(both.floats, second.floats, both.floats.begin(), std::plus());
    }
    Weight& sum = weights[scope + "bias"] = weight_of(both, call_.constant(bias).origin);
    // A new layer's zeros and ones look like a constant.
    if (is_guess(sum.learning)) sum.learning = weights[scope + "kernel"].learning;
    name_biases(sum, apart, direction);
  }

  /// Such as "lstm.bias_hh_l1_reverse". Empty unless the weights come from PyTorch's arrays.
  std::string key_of(const std::string& array, std::int64_t direction) const {
    std::string key = call_.constant(kernel).origin.name;
    const std::size_t at = key.rfind("weight_ih_l");
    if (at == std::string::npos) return "";
    key.replace(at, std::string_view("weight_ih").size(), array);
    if (direction == 1) key += "_reverse";
    return call_.context().values.contains(key) ? key : "";
  }

  torch::StateArray* name_array(Weight& weight, const std::string& key) const {
    if (key.empty()) return nullptr;
    const Shape shape = shape_of(call_.context().values.at(key));
    // PyTorch has a GRU's reset gate first.
    return &weight.arrays.emplace_back(
        torch::StateArray{.key = key,
                          .shape = shape,
                          .order = shape.size() == 2 ? Axes{1, 0} : Axes{0},
                          .gates = type_ == "GRU" ? Shape{1, 0, 2} : Shape{}});
  }

  /// Two biases that are added take the same steps, so their difference tells them apart again.
  void name_biases(Weight& weight, const Tensor& both, std::int64_t direction) const {
    const std::array keys{key_of("bias_ih", direction), key_of("bias_hh", direction)};
    if (keys[0].empty() || keys[1].empty()) return;
    std::string difference;
    if (!resets_after_) {
      Tensor values = filled({width()}, 0);
      std::transform(both.floats.begin(), both.floats.begin() + width(),
                     both.floats.begin() + width(), values.floats.begin(), std::minus());
      DraftLayer layer = constant_layer(values, plain_name(keys[0] + ".difference"));
      layer.is_kept = true;
      difference = call_.context().layers.add(layer) + "/value";
    }
    for (const std::int64_t half : {0, 1}) {
      torch::StateArray* array = name_array(weight, keys.at(half));
      array->half = half;
      array->difference = difference;
    }
  }

  void add_activations(Settings& settings) {
    const Names* given = call_.find<Names>("activations");
    if (!given) return;
    Names names = *given;
    for (std::string& name : names) {
      name = lower_case(name) == "hardsigmoid" ? "hard_sigmoid_2" : lower_case(name);
      if (name != "tanh" && name != "sigmoid" && name != "relu" && name != "hard_sigmoid_2") {
        Call::refuse("has the activation " + in_quotes(name));
      }
    }
    const std::size_t each = type_ == "LSTM" ? 3 : type_ == "GRU" ? 2 : 1;
    bool is_uniform = each < 3 || names.at(1) == names.at(2);
    for (std::size_t i = each; i < names.size(); ++i) is_uniform &= names[i] == names[i - each];
    for (const float alpha : call_.get("activation_alpha", Floats{})) is_uniform &= alpha == 0.2F;
    for (const float beta : call_.get("activation_beta", Floats{})) is_uniform &= beta == 0.5F;
    if (!is_uniform) Call::refuse("has a mix of activations that Keras's cells do not have");
    settings.emplace_back("activation", names.at(each - 1));
    if (each > 1) settings.emplace_back("recurrent_activation", names[0]);
  }

  bool gives_states() const { return call_.is_read(1) || call_.is_read(2); }

  Settings cell_settings() {
    Settings settings{
        {"units", units_}, {"use_bias", has_bias()}, {"return_sequences", call_.is_read(0)}};
    if (gives_states()) settings.emplace_back("return_state", true);
    if (direction_ == "reverse") settings.emplace_back("go_backwards", true);
    if (type_ == "GRU") settings.emplace_back("reset_after", resets_after_);
    // Two biases that each take a step move their sum by two.
    if (has_two_biases_) settings.emplace_back("bias_rate_factor", 2);
    add_activations(settings);
    return settings;
  }

  /// A learnt state may start from zero too, but then it has a name.
  bool is_zero(std::size_t input) const {
    if (!call_.has(input)) return true;
    if (!call_.is_constant(input) || !is_filled_with(call_.tensor(input), 0)) return false;
    const Evidence evidence = call_.constant(input).origin.evidence;
    return evidence == Evidence::constant || evidence == Evidence::unnamed;
  }

  Flow state_of(std::size_t input, const Flow& x) {
    const Shape shape{directions_, x.batch(), units_};
    call_.require(!call_.has(input) || call_.shape(input) == shape,
                  "has a first state that does not fit it");
    if (is_zero(input)) return beside(call_, fixed(filled(shape, 0)), x, ReadAs::learnt);
    if (call_.is_constant(input)) return beside(call_, call_.constant(input), x, ReadAs::learnt);
    return arranged(call_, std::get<Flow>(lined_up(call_, call_.value(input), x)), {1, 0, 2});
  }

  /// None where all are zero.
  Names first_states(const Flow& x) {
    if (is_zero(first_state) && (states_ == 1 || is_zero(first_state + 1))) return {};
    Names layers;
    for (std::int64_t direction = 0; direction < directions_; ++direction) {
      for (std::size_t input = first_state; input < first_state + states_; ++input) {
        const Flow state = state_of(input, x);
        layers.push_back(call_.add("Expression", {{"formula", fmt::format("x[:, {}]", direction)}},
                                   {state.layer}, "state"));
      }
    }
    return layers;
  }

  Values outputs_of(const std::string& layer, const Flow& x) {
    Flow steps = flow_of(layer, {x.shape[0], directions_, x.batch(), units_}, {2, 0, 1, 3});
    steps.stored = {x.shape[0], directions_ * units_};
    if (direction_ == "reverse" && call_.is_read(0)) {
      steps.layer = call_.add("Expression", {{"formula", "flip(x, 1)"}}, {layer}, "flip");
    }
    Values outputs{steps};
    for (std::size_t k = 1; k <= states_ && gives_states(); ++k) {
      Flow state =
          flow_of(fmt::format("{}:{}", layer, k), {directions_, x.batch(), units_}, {1, 0, 2});
      state.stored = {directions_ * units_};
      if (directions_ == 2) {
        state.layer = call_.add("Concatenate", {},
                                {state.layer, fmt::format("{}:{}", layer, k + states_)}, "states");
      }
      outputs.emplace_back(state);
    }
    return outputs;
  }

  Call& call_;
  std::string type_;
  Integers gates_;
  std::string direction_;
  std::int64_t directions_;
  std::size_t states_;
  std::int64_t units_;
  bool resets_after_;
  bool has_two_biases_ = false;
};

Values recurrence(Call& call) { return Recurrence(call).add(); }

}  // namespace

Rules recurrent_rules() { return {{"GRU", recurrence}, {"LSTM", recurrence}, {"RNN", recurrence}}; }

}  // namespace trainer::onnx::importing
