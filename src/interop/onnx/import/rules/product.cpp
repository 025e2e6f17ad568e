// Gemm, MatMul and Einsum. A product with a layer's own matrix is a Dense, and any other a formula.

#include "graph/operations/einsum.h"
#include "interop/onnx/import/names.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

Value times(Call& call, const Value& x, float factor) {
  return factor == 1 ? x : applied(call, "Mul", {x, fixed_number(factor)});
}

bool is_kernel(Call& call, const Value& value) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant && constant->shape().size() == 2 && is_variable(call, *constant);
}

/// x's last axis times a matrix, whose axes go in that `order`.
Flow dense(Call& call, const Flow& given, const Constant& matrix, const Axes& order) {
  const Flow x =
      arranged(call, given, with_last(given, own_axis(given, given.seen_axes().size() - 1)));
  const Weight kernel = weight_of(call, matrix, order);
  call.require(kernel.shape[0] == x.shape.back(),
               fmt::format("takes {}, but gets {}", counted(kernel.shape[0], "feature"),
                           with_commas(x.shape.back())));
  Flow y = like(x, call.add_weighted("Dense", {{"units", kernel.shape[1]}, {"use_bias", false}},
                                     {x.layer}, {{"kernel", kernel}}, matrix.origin.name));
  y.shape.back() = y.stored.back() = kernel.shape[1];
  return y;
}

Equation equation_of(const std::string& text, const Values& operands) {
  std::vector<Shape> shapes;
  for (const Value& operand : operands) shapes.push_back(shape_of(operand));
  try {
    return {text, shapes};
  } catch (const InputError& error) {
    Call::refuse(std::string("is a product for which ") + error.what(), error.remedy());
  }
}

/// Writes einsum for flows as they lie in memory, with the batch first.
class Contraction {
 public:
  Contraction(Call& call, const std::string& text, const Values& operands)
      : call_(call), equation_(equation_of(text, operands)) {
    for (const Value& operand : operands) flows_.push_back(as_flow(call, operand, ReadAs::weight));
    const auto leader = std::ranges::max_element(flows_, {}, [](const Flow& x) {
      return std::pair(x.batch(), x.batch() > 1 ? x.merge.has_value() : !x.merge);
    });
    leader_ = *leader;
    for (std::size_t a = 0; a < leader_.seen_axes().size(); ++a) {
      if (has_batch(leader_, a)) batch_label_ = equation_.inputs[leader - flows_.begin()][a];
    }
    const std::size_t place = equation_.output.find(batch_label_);
    const bool is_apart = place != std::string::npos &&
                          (leader_.merge || equation_.output_shape[place] == leader_.batch());
    if (!is_apart && batch_label_ != kNone) keep_batch(leader_, leader_.batch_axis());
  }

  Flow result() {
    Names layers, terms, words;
    for (std::size_t i = 0; i < flows_.size(); ++i) {
      const Labelled wanted = apart(equation_.inputs[i], flows_[i].seen_shape());
      const Flow x = arranged(call_, lined_up_with(flows_[i], wanted));
      layers.push_back(x.layer);
      terms.push_back(letters_for(wanted.labels, x.order));
      words.push_back(fmt::format("x{}", i + 1));
    }
    const Labelled y = apart(equation_.output, equation_.output_shape);
    Axes order = axes_between(0, y.shape.size());
    std::rotate(order.begin(), order.begin() + y.batch_axis(), order.begin() + y.batch_axis() + 1);
    const std::string formula = fmt::format("einsum('{}->{}', {})", join(terms, ","),
                                            letters_for(y.labels, order), join(words));
    const std::string layer = call_.context().layers.add(
        {"Expression", map_of({{"formula", formula}}), layers, {}, name()});
    return seen_with(flow_of(layer, y.shape, order), leader_.merge);
  }

 private:
  // Labels of our own: for the batch, and for what is merged with it.
  static constexpr char kNone = ' ', kOuter = '<', kBatch = '#', kInner = '>';

  struct Labelled {
    std::string labels;
    Shape shape;

    std::size_t batch_axis() const { return labels.find(kBatch); }
  };

  /// With the batch as an axis of its own. It has size 1 for an operand that lacks it.
  Labelled apart(const std::string& labels, const Shape& shape) const {
    const std::size_t place = labels.find(batch_label_);
    if (place == std::string::npos) return {kBatch + labels, with_batch(1, shape)};
    const Merge merge = leader_.merge.value_or(Merge{});
    const auto first = leader_.shape.begin() + leader_.batch_axis() - merge.before;
    Shape sizes(first, first + merge.before + 1 + merge.after);
    if (shape[place] == 1) std::ranges::fill(sizes, 1);
    if (shape[place] != element_count(sizes)) keep_batch(leader_, leader_.batch_axis());
    Labelled result{labels, shape};
    result.labels.replace(
        place, 1, std::string(merge.before, kOuter) + kBatch + std::string(merge.after, kInner));
    result.shape.insert(result.shape.erase(result.shape.begin() + place), sizes.begin(),
                        sizes.end());
    return result;
  }

  Flow lined_up_with(const Flow& x, const Labelled& wanted) const {
    const bool fits =
        wanted.shape[wanted.batch_axis()] == x.batch() &&
        (x.batch() == 1 || (x.shape == wanted.shape && x.batch_axis() == wanted.batch_axis()));
    if (!fits) keep_batch(x, x.batch_axis());
    return reshaped(call_, unmerged(x), wanted.shape, wanted.batch_axis());
  }

  std::string letters_for(const std::string& labels, const Axes& order) {
    std::string letters;
    for (const std::size_t axis : order) {
      if (used_.find(labels[axis]) == std::string::npos) used_ += labels[axis];
      call_.require(used_.size() <= 26, "has too many axes");
      letters += static_cast<char>('a' + used_.find(labels[axis]));
    }
    return letters;
  }

  /// A tied head keeps the name of its module.
  std::string name() const {
    const std::string module = module_of(call_.node());
    const bool is_module = !module.empty() && call_.is_shared(flows_.back());
    return is_module ? plain_name(module) : unweighted_name(call_.node(), "");
  }

  Call& call_;
  Equation equation_;
  std::vector<Flow> flows_;
  Flow leader_;
  char batch_label_ = kNone;
  std::string used_;
};

Values gemm(Call& call) {
  call.require(call.shape(0).size() == 2 && call.shape(1).size() == 2, "gets no matrices");
  const bool turns_a = call.integer("transA", 0) != 0, turns_b = call.integer("transB", 0) != 0;
  const Flow x = turns_a ? transposed(call.any_flow(0), {1, 0}) : call.any_flow(0);
  const Flow product =
      is_kernel(call, call.value(1))
          ? dense(call, x, call.constant(1), turns_b ? Axes{1, 0} : Axes{0, 1})
          : Contraction(call, turns_b ? "ij,kj->ik" : "ij,jk->ik", {x, call.value(1)}).result();
  const Flow y = std::get<Flow>(times(call, product, call.get("alpha", 1.0F)));
  const float beta = call.get("beta", 1.0F);
  if (beta == 0) call.pass_over({}, {2});
  if (!call.has(2) || beta == 0) return {y};
  const bool is_row = call.is_constant(2) && call.shape(2).size() == 2 && call.shape(2)[0] == 1;
  const Value bias = is_row ? reshaped(call.constant(2), {call.shape(2)[1]}) : call.value(2);
  return {shifted(call, y, times(call, bias, beta))};
}

Values matmul(Call& call) {
  call.require(!call.shape(0).empty() && !call.shape(1).empty(), "gets a single number");
  if (is_kernel(call, call.value(1))) {
    return {dense(call, call.any_flow(0), call.constant(1), {0, 1})};
  }
  const std::string equation = matmul_equation(call.shape(0).size(), call.shape(1).size());
  return {Contraction(call, equation, call.values()).result()};
}

Values einsum(Call& call) {
  call.require(call.input_count() > 0, "has no inputs");
  return {Contraction(call, call.text("equation", ""), call.values()).result()};
}

}  // namespace

Rules product_rules() { return {{"Einsum", einsum}, {"Gemm", gemm}, {"MatMul", matmul}}; }

}  // namespace trainer::onnx::importing
