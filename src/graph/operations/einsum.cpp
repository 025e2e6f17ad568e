#include "graph/operations/einsum.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

using Labels = std::string;
using LabelSizes = std::map<char, std::int64_t>;

constexpr std::string_view kEllipsis = "...", kArrow = "->";
/// An ellipsis takes the last of these, so that its axes are paired from the end.
constexpr std::string_view kEllipsisLabels = "0123456789";

bool has_label(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

Labels labels_among(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return !has_label(others, label); });
  return labels;
}

Labels labels_except(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return has_label(others, label); });
  return labels;
}

[[noreturn]] void refuse_equation(std::string_view text, const std::string& mistake,
                                  const std::string& remedy) {
  throw InputError(fmt::format("the equation '{}' {}", text, mistake), remedy);
}

/// Of one operand or the result. Its ellipsis stands for as many axes as `rank` leaves, or else for
/// the given ones.
Labels read_labels(std::string_view text, Labels term, std::size_t rank, std::string_view given) {
  const std::size_t ellipsis = term.find(kEllipsis);
  if (ellipsis != Labels::npos) term.erase(ellipsis, kEllipsis.size());
  for (const char label : term) {
    if (std::isalpha(static_cast<unsigned char>(label)) == 0) {
      refuse_equation(text, "is not of the form 'bij,jk->bik'",
                      "Give each axis a letter. One '...' in a term stands for its other axes.");
    }
    if (std::ranges::count(term, label) > 1) {
      refuse_equation(text, fmt::format("has '{}' twice in one term", label),
                      "Diagonals are not supported. Multiply by a mask and sum instead.");
    }
  }
  if (ellipsis == Labels::npos) return term;
  const std::size_t count = std::min(rank - std::min(rank, term.size()), given.size());
  return term.insert(ellipsis, given.substr(given.size() - count));
}

/// NumPy's rule: the ellipsis, and then the letters that occur once, in alphabetical order.
Labels implicit_output(const Labels& all) {
  Labels once = labels_except(all, kEllipsisLabels);
  std::erase_if(once, [&](char label) { return std::ranges::count(all, label) > 1; });
  std::ranges::sort(once);
  return labels_among(Labels(kEllipsisLabels), all) + once;
}

LabelSizes sizes_of_labels(std::string_view text, const std::vector<Labels>& inputs,
                           const std::vector<Shape>& shapes) {
  LabelSizes sizes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (std::size_t axis = 0; axis < inputs[i].size(); ++axis) {
      const char label = inputs[i][axis];
      const std::int64_t own = shapes[i][axis];
      std::int64_t& size = sizes.try_emplace(label, 1).first->second;
      if (size == 1) size = own;
      if (own == size || own == 1) continue;
      const Labels name = has_label(kEllipsisLabels, label) ? Labels(kEllipsis) : Labels{label};
      refuse_equation(text, fmt::format("gives '{}' the sizes {} and {}", name, size, own),
                      "Axes with the same label must be equally long, or of length 1.");
    }
  }
  return sizes;
}

struct Labelled {
  TensorId tensor;
  Labels labels;
};

/// Two operands as matrices (batch, rows, summed) and (batch, summed, columns).
struct MatrixForm {
  bool is_exchanged;  ///< The second operand is the product's first.
  Labels batch, rows, summed, columns;
  Transposes transposes;

  Labels first() const { return batch + (transposes.a ? summed + rows : rows + summed); }
  Labels second() const { return batch + (transposes.b ? columns + summed : summed + columns); }
  Labels result() const { return batch + rows + columns; }
};

/// Each group of axes takes its order from an operand or from the result.
std::vector<MatrixForm> matrix_forms(const Labels& a, const Labels& b, const Labels& result,
                                     bool is_exchanged) {
  const Labels shared = labels_among(a, b);
  const Labels batch = labels_among(shared, result), summed = labels_except(shared, result);
  std::vector<MatrixForm> forms;
  for (const Transposes transposes : {Transposes{}, Transposes{.b = true}, Transposes{.a = true}}) {
    for (unsigned choice = 0; choice < 24; ++choice) {
      const auto either = [&](unsigned bit, const Labels& one, const Labels& other) {
        return (choice & bit) == 0 ? one : other;
      };
      forms.push_back({is_exchanged, labels_among(either(16, either(8, a, b), result), batch),
                       labels_except(labels_among(either(1, a, result), a), b),
                       labels_among(either(2, a, b), summed),
                       labels_except(labels_among(either(4, b, result), b), a), transposes});
    }
  }
  return forms;
}

/// Its tensors have no axes of size 1, so it need not broadcast them, and no copy moves one.
class Contraction {
 public:
  Contraction(Graph& graph, DataType type) : graph_(graph), type_(type) {}

  Labelled squeezed(TensorId x, const Labels& labels) {
    Labels kept;
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      if (graph_.shape(x)[axis] == 1) continue;
      kept += labels[axis];
      sizes_[labels[axis]] = graph_.shape(x)[axis];
    }
    return {reshape(graph_, x, shape_of(kept)), kept};
  }

  Labelled summed_to(const Labelled& x, const Labels& needed) const {
    Axes axes;
    for (std::size_t axis = 0; axis < x.labels.size(); ++axis) {
      if (!has_label(needed, x.labels[axis])) axes.push_back(axis);
    }
    if (axes.empty()) return x;
    const Labels kept = labels_among(x.labels, needed);
    return {reshape(graph_, reduce(graph_, Reduction::sum, x.tensor, axes), shape_of(kept)), kept};
  }

  /// Has the labels of a and b that are `needed`, and in that order where it saves a copy.
  Labelled multiplied(Labelled a, Labelled b, const Labels& needed) const {
    a = summed_to(a, needed + b.labels);
    b = summed_to(b, needed + a.labels);
    Labels result;
    for (const char label : labels_among(needed, a.labels + b.labels)) {
      if (!has_label(result, label)) result += label;
    }
    const bool has_sums = !labels_except(a.labels, result).empty();
    const bool has_rows = !std::ranges::is_permutation(a.labels, b.labels);
    if (has_sums && has_rows) return as_matrices(a, b, result);
    const Labels order = has_sums ? a.labels : result;
    const ScalarArguments factors{broadcastable(a, order), broadcastable(b, order)};
    const TensorSpec products{shape_of(order), has_sums ? DataType::f32 : type_};
    return summed_to({elementwise(graph_, ScalarOp::multiply, factors, products), order}, result);
  }

  /// With its axes in the order that they have in `order`.
  TensorId arranged(const Labelled& x, const Labels& order) const {
    Axes axes;
    for (const char label : labels_among(order, x.labels)) axes.push_back(x.labels.find(label));
    return transpose(graph_, x.tensor, axes);
  }

 private:
  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  TensorId broadcastable(const Labelled& x, const Labels& order) const {
    Shape shape;
    for (const char label : order) {
      shape.push_back(has_label(x.labels, label) ? sizes_.at(label) : 1);
    }
    return reshape(graph_, arranged(x, order), shape);
  }

  Labelled as_matrices(const Labelled& a, const Labelled& b, const Labels& result) const {
    std::vector<MatrixForm> forms = matrix_forms(a.labels, b.labels, result, false);
    for (const MatrixForm& form : matrix_forms(b.labels, a.labels, result, true)) {
      forms.push_back(form);
    }
    // Copies are counted and not weighed, so that the choice is the same for every batch size.
    const MatrixForm best = *std::ranges::min_element(forms, {}, [&](const MatrixForm& form) {
      const auto cost = [](const Labels& from, const Labels& to) {
        if (from == to) return 0;
        return from.back() == to.back() ? 4 : 5;  // Whole rows are copied faster.
      };
      return cost((form.is_exchanged ? b : a).labels, form.first()) +
             cost((form.is_exchanged ? a : b).labels, form.second()) + cost(form.result(), result);
    });
    const auto matrices = [&](const Labelled& x, const Labels& order, const Labels& one,
                              const Labels& other, bool is_transposed) {
      Shape shape = shape_of(best.batch);
      shape.push_back(element_count(shape_of(is_transposed ? other : one)));
      shape.push_back(element_count(shape_of(is_transposed ? one : other)));
      return cast(graph_, reshape(graph_, arranged(x, order), shape), type_);
    };
    const TensorId first = matrices(best.is_exchanged ? b : a, best.first(), best.rows, best.summed,
                                    best.transposes.a);
    const TensorId second = matrices(best.is_exchanged ? a : b, best.second(), best.summed,
                                     best.columns, best.transposes.b);
    const TensorId product = matmul(graph_, first, second, best.transposes);
    return {reshape(graph_, product, shape_of(best.result())), best.result()};
  }

  Graph& graph_;
  DataType type_;
  LabelSizes sizes_;
};

}  // namespace

Equation::Equation(std::string_view text, const std::vector<Shape>& shapes) {
  Labels left(text);
  std::erase(left, ' ');
  const std::size_t arrow = left.find(kArrow);
  const Labels right = arrow == Labels::npos ? "" : left.substr(arrow + kArrow.size());
  left = left.substr(0, arrow);
  if (const auto terms = std::ranges::count(left, ',') + 1; terms != std::ssize(shapes)) {
    refuse_equation(text,
                    fmt::format("is for {}, but gets {}", counted(terms, "operand"), shapes.size()),
                    "Write one term for each, with commas between them.");
  }
  Labels all;
  for (const Shape& shape : shapes) {
    const Labels term = left.substr(0, left.find(','));
    left.erase(0, term.size() + 1);
    all += inputs.emplace_back(read_labels(text, term, shape.size(), kEllipsisLabels));
    if (inputs.back().size() != shape.size()) {
      refuse_equation(text,
                      fmt::format("has the term '{}' for a tensor of rank {}", term, shape.size()),
                      "Give each axis a letter, also the batch.");
    }
  }
  const Labels ellipsis = labels_among(Labels(kEllipsisLabels), all);
  output =
      arrow == Labels::npos ? implicit_output(all) : read_labels(text, right, SIZE_MAX, ellipsis);
  if (const Labels unknown = labels_except(output, all); !unknown.empty()) {
    refuse_equation(text, fmt::format("has '{}' only in its result", unknown[0]),
                    "Use the letters of the operands.");
  }
  const LabelSizes sizes = sizes_of_labels(text, inputs, shapes);
  for (const char label : output) output_shape.push_back(sizes.at(label));
}

std::string matmul_equation(std::size_t first_rank, std::size_t second_rank) {
  const bool has_rows = first_rank > 1, has_columns = second_rank > 1;
  return fmt::format("{},{}->...{}{}", has_rows ? "...ij" : "j", has_columns ? "...jk" : "j",
                     has_rows ? "i" : "", has_columns ? "k" : "");
}

TensorId einsum(Graph& graph, std::string_view equation, const TensorIds& operands) {
  std::vector<Shape> shapes;
  for (const TensorId operand : operands) shapes.push_back(graph.shape(operand));
  const Equation labels(equation, shapes);
  const DataType type = graph.spec(operands[0]).type;
  Contraction contraction(graph, type);
  std::vector<Labelled> factors;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    factors.push_back(contraction.squeezed(operands[i], labels.inputs[i]));
  }
  Labelled product = factors[0];
  for (std::size_t i = 1; i < factors.size(); ++i) {
    Labels needed = labels.output;
    for (std::size_t later = i + 1; later < factors.size(); ++later) {
      needed += factors[later].labels;
    }
    product = contraction.multiplied(product, factors[i], needed);
  }
  const TensorId y =
      contraction.arranged(contraction.summed_to(product, labels.output), labels.output);
  return cast(graph, reshape(graph, y, labels.output_shape), type);
}

}  // namespace trainer
