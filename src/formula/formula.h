#pragma once

// A formula in the spelling of Python and NumPy, as people write a Lambda layer or a custom loss:
//
//     overlap = K.sum(y_true * y_pred); 1 - 2 * overlap / (K.sum(y_true + y_pred) + K.epsilon())

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"
#include "base/text.h"
#include "formula/functions.h"

namespace trainer {

/// What stands between two commas in x[...].
struct Subscript {
  enum class Kind { index, range, ellipsis, new_axis };
  Kind kind = Kind::range;
  std::optional<std::int64_t> start, stop;  ///< An index is `start`.
  std::int64_t step = 1;
};

/// A node of the syntax tree.
struct Term {
  enum class Kind {
    number,    ///< numbers[0]
    vector,    ///< A list of numbers, which is a tensor with one axis.
    variable,  ///< `name` is one of those that the formula was given.
    call,      ///< `name` is a function's first name. Operators are calls too; x[...] is get_item.
    guest,     ///< A call of a function that the formula was given.
    result,    ///< Of a guest that has several: the one at numbers[0].
  };
  Kind kind = Kind::call;
  std::string name;
  std::vector<double> numbers;
  std::vector<std::size_t> operands;  ///< Earlier terms, with the defaults filled in.
  /// The argument `axis`, `axes` or `shape`, as written. Axes count the batch. None means all.
  std::optional<Shape> axes;
  bool keepdims = false;
  std::optional<bool> flag;  ///< The argument `training` or `from_logits`.
  std::string equation;      ///< Of einsum.
  std::int64_t repeats = 1;
  std::vector<Subscript> subscripts;
  std::size_t offset = 0;  ///< In the text.
};

struct Formula {
  static constexpr std::size_t kMaxLength = 65536;
  static constexpr int kMaxDepth = 64;

  std::string text;
  /// Operands come before their users, and the result comes last. All of them lead to it. A term
  /// that has been given a name may have several users.
  std::vector<Term> terms;

  /// Refuses a mistake as `refuse` does.
  static Formula parse(std::string text, const Names& variables,
                       std::span<const Function> guests = {});

  /// The formula whose result is that term.
  Formula part(std::size_t term) const;

  /// Throws an InputError whose cause continues "layer 'x' ...", and shows the place in the text.
  [[noreturn]] void refuse(std::size_t offset, const std::string& mistake,
                           const std::string& remedy) const;
};

}  // namespace trainer
