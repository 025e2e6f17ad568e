#include "formula/functions.h"

#include <algorithm>
#include <array>

namespace trainer {
namespace {

constexpr std::string_view kPair = "x1|x x2|y";
constexpr std::string_view kReduction = "x axis=None keepdims=False";

/// Those before `sum` work element by element.
constexpr auto kFunctions = std::to_array<Function>({
    {"abs absolute", "x"},
    {"ceil", "x"},
    {"cos", "x"},
    {"erf", "x"},
    {"exp", "x"},
    {"floor", "x"},
    {"isnan is_nan", "x"},
    {"log", "x"},
    {"log1p", "x"},
    {"logical_not", "x"},
    {"negative", "x"},
    {"ones_like", "x"},
    {"reciprocal", "x"},
    {"relu", "x"},
    {"round", "x"},
    {"rsqrt", "x"},
    {"sigmoid", "x"},
    {"sign", "x"},
    {"sin", "x"},
    {"softplus", "x"},
    {"sqrt", "x"},
    {"square", "x"},
    {"stop_gradient", "x"},
    {"tanh", "x"},
    {"trunc", "x"},
    {"zeros_like", "x"},

    {"add", kPair},
    {"subtract", kPair},
    {"multiply", kPair},
    {"divide true_divide truediv", kPair},
    {"divide_no_nan", kPair},
    {"floor_divide floordiv", kPair},
    {"mod floormod", kPair},
    {"power pow", "x1|x x2|y|a"},
    {"maximum", kPair},
    {"minimum", kPair},
    {"equal", kPair},
    {"not_equal", kPair},
    {"less", kPair},
    {"less_equal", kPair},
    {"greater", kPair},
    {"greater_equal", kPair},
    {"logical_and", kPair},
    {"logical_or", kPair},
    {"where switch", "condition x1|x x2|y"},
    {"clip clip_by_value", "x x_min|min_value|clip_value_min x_max|max_value|clip_value_max"},

    {"sum reduce_sum", kReduction},
    {"mean reduce_mean", kReduction},
    {"max reduce_max amax", kReduction},
    {"min reduce_min amin", kReduction},
    {"var reduce_variance", kReduction},
    {"std reduce_std", kReduction},
    {"logsumexp reduce_logsumexp", kReduction},
    {"norm", "x ord=2 axis=None keepdims=False"},
    {"argmax", "x axis=-1 keepdims=False"},
    {"softmax", "x axis=-1"},
    {"log_softmax", "x axis=-1"},
    {"l2_normalize", "x axis=None epsilon=1e-12"},
    {"normalize", "x axis=-1"},

    {"cumsum", "x axis"},
    {"matmul", "x1|a x2|b transpose_a=False transpose_b=False"},
    {"einsum", "subscripts|equation *operands"},

    {"ravel flatten", "x"},
    {"batch_flatten", "x"},
    {"reshape", "x shape|newshape"},
    {"expand_dims", "x axis=-1"},
    {"squeeze", "x axis"},
    {"transpose permute_dimensions", "x axes|perm|pattern"},
    {"flip reverse", "x axis|axes"},
    {"concatenate concat", "xs axis=-1"},
    {"stack", "xs axis=0"},
    {"repeat", "x repeats axis"},
    {"take_along_axis", "x indices axis"},

    // The parser resolves these, so no term has their names.
    {"cast", "x dtype"},
    {"constant convert_to_tensor array identity", "x dtype=float32"},
    {"epsilon", ""},
});

}  // namespace

std::span<const Function> formula_functions() { return kFunctions; }

const Function* find_function(std::string_view name, std::span<const Function> among) {
  const auto function = std::ranges::find_if(among, [&](const Function& candidate) {
    return std::ranges::count(split(candidate.names, ' '), name) > 0;
  });
  return function == among.end() ? nullptr : &*function;
}

bool keeps_shape(std::string_view name) {
  const Function* function = find_function(name);
  return function && (function < find_function("sum") || name.ends_with("softmax"));
}

Names function_names() {
  Names names;
  for (const Function& function : kFunctions) names.emplace_back(function.name());
  return names;
}

}  // namespace trainer
