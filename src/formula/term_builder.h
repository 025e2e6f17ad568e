#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formula/formula.h"
#include "formula/functions.h"

namespace trainer {

/// What a piece of text stands for, before it is known whether a tensor or a setting is wanted.
struct Phrase {
  enum class Kind { term, number, list, none, word };
  Kind kind = Kind::none;
  std::size_t offset = 0;
  std::size_t term = 0;
  double number = 0;  ///< True and False are 1 and 0.
  std::vector<Phrase> items;
  std::string word;     ///< The name of a type.
  std::string keyword;  ///< Of an argument, where it has one.
};

/// Turns phrases into a formula's terms, and checks the arguments of calls.
class TermBuilder {
 public:
  explicit TermBuilder(Formula& formula) : formula_(formula) {}

  Phrase add(Term term);
  Phrase call(const Function& function, const std::vector<Phrase>& arguments, std::size_t offset);
  Phrase call(std::string_view name, const std::vector<Phrase>& arguments, std::size_t offset);
  /// A list, if it has several results.
  Phrase call_guest(const Function& function, const std::vector<Phrase>& arguments,
                    std::size_t offset);

  std::size_t tensor(const Phrase& phrase);
  std::int64_t whole_number(const Phrase& phrase) const;

  /// Drops the terms that do not lead to the result.
  void finish(const Phrase& result);

 private:
  struct Parameter {
    Names names;
    std::optional<Phrase> value;
  };
  std::vector<Parameter> bind(const Function& function, const std::vector<Phrase>& arguments,
                              std::size_t offset) const;
  std::string equation(const Phrase& phrase) const;
  void transpose_if(const Phrase& flag, std::size_t& operand);
  void take(const std::string& parameter, const Phrase& value, Term& term);
  Phrase cast(const Phrase& x, const Phrase& type);

  Formula& formula_;
};

}  // namespace trainer
