#pragma once

#include <string_view>
#include <vector>

#include "formula/formula.h"

namespace trainer {

struct Token {
  enum class Kind { number, name, quoted, symbol, end };
  Kind kind = Kind::end;
  /// A name has lost its prefix, such as "K." or "tf.math.". The end of a line is ";".
  std::string_view text;
  std::size_t offset = 0;
};

/// They point into the formula's text. The last one is the end.
std::vector<Token> tokens_of(const Formula& formula);

}  // namespace trainer
