// Attention, as exporters spell it out: a product, a scale, masks and biases, a softmax, dropout
// and a second product. Whatever is not recognised here runs as those operations, and keeps its
// scores.

#include <cfloat>

#include "graph/operations/einsum.h"
#include "interop/onnx/import/rules.h"
#include "interop/onnx/import/trail.h"

namespace trainer::onnx::importing {
namespace {

/// A score that is this much lower than another has no weight beside it.
constexpr float kHidden = -1e9F;

/// a times b, in batches of matrices.
struct Product {
  std::string a, b;
  bool turns_b = false;
};

std::optional<Product> product_of(const Trail& trail, const Node* node) {
  if (!node || node->inputs.size() != 2) return std::nullopt;
  Product product{node->inputs[0], node->inputs[1]};
  const Shape a = shape_of(trail.value(product.a)), b = shape_of(trail.value(product.b));
  if (a.size() < 2 || a.size() != b.size()) return std::nullopt;
  if (node->op_type == "MatMul") return product;
  const auto text = node->attributes.find("equation");
  if (text == node->attributes.end() || !std::holds_alternative<std::string>(text->second)) {
    return std::nullopt;
  }
  const Equation equation(std::get<std::string>(text->second), {a, b});
  const std::string &first = equation.inputs[0], &result = equation.output;
  if (result.size() != a.size() || !result.starts_with(first.substr(0, a.size() - 1))) {
    return std::nullopt;
  }
  const std::string lead = first.substr(0, a.size() - 2);
  product.turns_b = equation.inputs[1] == lead + result.back() + first.back();
  const bool is_plain = equation.inputs[1] == lead + first.back() + result.back();
  return product.turns_b || is_plain ? std::optional(product) : std::nullopt;
}

/// Whether the last two axes hide exactly the later keys, and leave the others as they are.
bool is_causal(const Tensor& tensor, const Shape& scores, const std::function<bool(double)>& shows,
               const std::function<bool(double)>& hides) {
  const Shape shape = raised(tensor.shape, 2);
  if (!std::equal(shape.end() - 2, shape.end(), scores.end() - 2)) return false;
  const std::int64_t queries = shape[shape.size() - 2], keys = shape.back();
  for (std::int64_t i = 0; i < count_of(tensor); ++i) {
    if (!(i % keys <= i / keys % queries ? shows : hides)(number_at(tensor, i))) return false;
  }
  return true;
}

class AttentionReader {
 public:
  AttentionReader(Call& call, Flow weights)
      : call_(call), trail_(call.context()), weights_(std::move(weights)) {}

  std::optional<Flow> read(const Product& second) {
    const Node* softmax = softmax_behind(second.a);
    const std::optional<Product> first =
        softmax ? product_behind(softmax->inputs[0]) : std::nullopt;
    if (!first) return std::nullopt;
    const Flow q = unscaled(operand(first->a, false, scores_));
    const Flow k = unscaled(operand(first->b, !first->turns_b, scores_));
    const Flow v = operand(second.b, second.turns_b, weights_);
    const auto leading = [](const Flow& x) { return Shape(x.shape.begin(), x.shape.end() - 2); };
    Shape shared_head = leading(weights_);
    if (shared_head.size() > 1) shared_head.back() = 1;
    if (leading(q) != leading(weights_) || leading(k) != leading(v) ||
        (leading(k) != leading(q) && leading(k) != shared_head)) {
      return std::nullopt;
    }
    return add_layer(q, k, v);
  }

 private:
  /// What is added to the scores, or hides some. `frame` is the scores as that node sees them.
  struct Term {
    Value value;
    Flow frame;
  };

  bool is_like_scores(const std::string& name) const {
    const Flow* x = trail_.flow(name);
    return x && x->shape == weights_.shape && x->batch_axis() == 0;
  }

  /// Windows and heads are merged with the batch and split off again, which moves nothing.
  std::string before_reshapes(std::string name) const {
    for (const Node* node = trail_.made_by(name, "Reshape");
         node && is_like_scores(node->inputs[0]); node = trail_.made_by(name, "Reshape")) {
      name = node->inputs[0];
    }
    return name;
  }

  const Node* softmax_behind(std::string name) {
    for (int step = 0; step < 2; ++step) {
      name = before_reshapes(name);
      const Node* choice = trail_.made_by(name, "Where");
      if (const Node* dropout = trail_.made_by(name, "Dropout"); dropout && dropout_ == 0) {
        const DraftLayer& layer = call_.context().layers.at(trail_.flow(name)->layer);
        if (layer.name != trail_.flow(dropout->inputs[0])->layer) {
          dropout_ = static_cast<float>(layer.arguments.at("rate").number());
        }
        name = dropout->inputs[0];
      } else if (const Node* test = choice ? trail_.made_by(choice->inputs[0], "IsNaN") : nullptr;
                 test && test->inputs[0] == choice->inputs[2] &&
                 trail_.number(choice->inputs[1]) == 0) {
        zeroes_hidden_rows_ = true;
        name = choice->inputs[2];
      }
    }
    name = before_reshapes(name);
    const Node* softmax = is_like_scores(name) ? trail_.made_by(name, "Softmax") : nullptr;
    if (!softmax) return nullptr;
    const auto axis = softmax->attributes.find("axis");
    const std::int64_t last = std::ssize(trail_.flow(name)->seen_axes()) - 1;
    const std::int64_t given = axis != softmax->attributes.end()
                                   ? std::get<std::int64_t>(axis->second)
                                   : (call_.context().opset >= 13 ? -1 : 1);
    return given == -1 || given == last ? softmax : nullptr;
  }

  std::optional<Product> product_behind(const std::string& given, int depth = 8) {
    const std::string name = before_reshapes(given);
    if (!is_like_scores(name) || depth == 0) return std::nullopt;
    const Flow& frame = *trail_.flow(name);
    const Node* sum = trail_.made_by(name, "Add");
    for (std::size_t i = 0; sum && i < 2; ++i) {
      if (auto product = product_behind(sum->inputs[i], depth - 1)) {
        add_bias(sum->inputs[1 - i], frame);
        return product;
      }
    }
    const Node* choice = trail_.made_by(name, "Where");
    for (std::size_t i = 1; choice && i <= 2; ++i) {
      const float other = trail_.number(choice->inputs[3 - i]).value_or(0);
      if (auto product =
              other <= kHidden ? product_behind(choice->inputs[i], depth - 1) : std::nullopt) {
        add_choice(choice->inputs[0], i == 1, other, frame);
        return product;
      }
    }
    const Trail::Factors scaled = trail_.factors(name);
    const std::string plain = scaled.others.size() == 1 ? before_reshapes(scaled.others[0]) : "";
    if (plain.empty() || !is_like_scores(plain)) return std::nullopt;
    scale_ = scaled.number;
    scores_ = *trail_.flow(plain);
    const Node* matmul = trail_.made_by(plain, "MatMul");
    return product_of(trail_, matmul ? matmul : trail_.made_by(plain, "Einsum"));
  }

  void add_bias(const std::string& name, const Flow& frame) {
    const Node* choice = trail_.made_by(name, "Where");
    for (std::size_t i = 1; choice && i <= 2; ++i) {
      const float other = trail_.number(choice->inputs[3 - i]).value_or(0);
      if (trail_.number(choice->inputs[i]) == 0 && other <= kHidden) {
        return add_choice(choice->inputs[0], i == 1, other, frame);
      }
    }
    const Node* expand = trail_.made_by(name, "Expand");
    const Tensor* tensor = trail_.fixed_tensor(name);
    if (tensor && is_filled_with(*tensor, 0)) return;
    biases_.push_back(
        {tensor ? fixed(compacted(*tensor)) : trail_.value(expand ? expand->inputs[0] : name),
         frame});
  }

  /// A finite number in place of the scores leaves a row of them equal weights, and a mask none.
  void add_choice(const std::string& condition, bool shows, float other, const Flow& frame) {
    if (other < -FLT_MAX || zeroes_hidden_rows_) return add_mask(condition, shows, frame);
    const Value zero = fixed_number(0), low = fixed_number(other);
    biases_.push_back(
        {applied(call_, "Where", {trail_.value(condition), shows ? zero : low, shows ? low : zero}),
         frame});
  }

  void add_mask(const std::string& name, bool shows, const Flow& frame, int depth = 8) {
    for (const std::string op : {"Expand", "Not", shows ? "And" : "Or"}) {
      const Node* node = depth > 0 ? trail_.made_by(name, op) : nullptr;
      if (!node) continue;
      if (op == "And" || op == "Or") add_mask(node->inputs[1], shows, frame, depth - 1);
      return add_mask(node->inputs[0], op == "Not" ? !shows : shows, frame, depth - 1);
    }
    const auto is_shown = [=](double value) { return (value != 0) == shows; };
    const Tensor* tensor = trail_.fixed_tensor(name);
    if (tensor && is_filled_with(*tensor, shows ? 1 : 0)) return;
    if (tensor && is_causal(*tensor, weights_.shape, is_shown, std::not_fn(is_shown))) {
      is_causal_ = true;
      return;
    }
    const Value mask = tensor ? fixed(compacted(*tensor)) : trail_.value(name);
    masks_.push_back({shows ? mask : applied(call_, "Not", {mask}), frame});
  }

  /// Only by itself: another finite bias might leave a query nothing but later keys.
  void take_causal_bias() {
    const auto* constant = biases_.size() == 1 ? std::get_if<Constant>(&biases_[0].value) : nullptr;
    if (!constant || may_train(*constant) || !masks_.empty() ||
        !is_causal(
            *constant->tensor, weights_.shape, [](double bias) { return bias == 0; },
            [](double bias) { return bias <= kHidden; })) {
      return;
    }
    is_causal_ = true;
    biases_.clear();
  }

  /// As (batch, leading..., length, width).
  Flow operand(const std::string& name, bool is_turned, const Flow& frame) const {
    const Flow x =
        std::get<Flow>(lined_up(call_, as_flow(call_, trail_.value(name), ReadAs::weight), frame));
    Axes order = axes_between(0, x.rank());
    if (is_turned) std::iter_swap(order.end() - 2, order.end() - 1);
    return transposed(x, order);
  }

  Flow unscaled(Flow x) {
    const DraftLayer& layer = call_.context().layers.at(x.layer);
    const Config* scale = layer.arguments.find("scale");
    if (layer.type != "Rescaling" || !scale->is_scalar() || layer.arguments.find("offset")) {
      return x;
    }
    scale_ *= static_cast<float>(scale->number());
    x.layer = layer.inputs[0];
    return x;
  }

  Flow with_heads(const Flow& x) const {
    if (x.rank() > 3) return x;
    return reshaped(call_, x, {x.shape[0], 1, x.shape[1], x.shape[2]}, 0);
  }

  std::string layer_of(const std::vector<Term>& terms, const std::string& op) const {
    Value all;
    for (const auto& [value, frame] : terms) {
      Value term = lined_up(call_, value, frame);
      if (const auto* constant = std::get_if<Constant>(&term)) {
        term = beside(call_, *constant, unmerged(frame), ReadAs::learnt);
      }
      all = all.index() == 0 ? term : applied(call_, op, {all, term});
    }
    const Flow x = with_heads(std::get<Flow>(lined_up(call_, all, unmerged(weights_))));
    return arranged(call_, x, axes_between(0, x.rank())).layer;
  }

  Flow add_layer(const Flow& q, const Flow& k, const Flow& v) {
    take_causal_bias();
    Shape shape = with_heads(q).shape;
    shape.back() = v.shape.back();
    Axes order = axes_between(0, shape.size());
    std::iter_swap(order.end() - 3, order.end() - 2);
    Names inputs;
    for (const Flow& x : {q, k, v}) inputs.push_back(arranged(call_, with_heads(x), order).layer);
    Settings settings{{"scale", scale_}};
    if (is_causal_) settings.emplace_back("causal", true);
    if (dropout_ > 0) settings.emplace_back("dropout", dropout_);
    if (!masks_.empty()) {
      settings.emplace_back("use_mask", true);
      inputs.push_back(layer_of(masks_, "And"));
    }
    if (!biases_.empty()) {
      settings.emplace_back("use_bias", true);
      inputs.push_back(layer_of(biases_, "Add"));
    }
    const Flow y = flow_of(call_.add("ScaledDotProductAttention", settings, inputs, "attention"),
                           shape, order);
    shape = q.shape;
    shape.back() = v.shape.back();
    return seen_with(reshaped(call_, y, shape, 0), weights_.merge);
  }

  Call& call_;
  Trail trail_;
  Flow weights_;  ///< What the second product gets.
  Flow scores_;   ///< What the first one gives.
  std::vector<Term> masks_, biases_;
  float scale_ = 1, dropout_ = 0;
  bool is_causal_ = false;
  bool zeroes_hidden_rows_ = false;
};

}  // namespace

std::optional<Flow> recognised_attention(Call& call) {
  const Trail trail(call.context());
  const Flow* weights = trail.flow(call.node().inputs[0]);
  if (!weights || weights->rank() < 3 || weights->batch_axis() != 0 || call.is_shared(*weights) ||
      (weights->merge && weights->merge->after + 3 > weights->rank())) {
    return std::nullopt;
  }
  const std::optional<Product> second = product_of(trail, &call.node());
  return second ? AttentionReader(call, *weights).read(*second) : std::nullopt;
}

}  // namespace trainer::onnx::importing
