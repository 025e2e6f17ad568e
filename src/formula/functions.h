#pragma once

#include <span>
#include <string_view>

#include "base/text.h"

namespace trainer {

/// What a formula can call.
struct Function {
  /// With spaces between them. The first is the one in keras.ops, where that has the function.
  std::string_view names;
  /// Such as "x axis=-1 keepdims=False". `axis`, `axes` and `shape` take whole numbers, `xs` takes
  /// a list of tensors, `*operands` all further ones without a keyword, and `dtype` a name. '|'
  /// separates the names of one parameter.
  std::string_view parameters;
  std::size_t results = 1;

  std::string_view name() const { return names.substr(0, names.find(' ')); }
};

std::span<const Function> formula_functions();

/// Null for an unknown name.
const Function* find_function(std::string_view name,
                              std::span<const Function> among = formula_functions());

/// Whether a result has the shape of its largest operand.
bool keeps_shape(std::string_view name);

/// The first name of each.
Names function_names();

}  // namespace trainer
