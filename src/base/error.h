#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace trainer {

enum class ExitCode { done = 0, failed = 1, bad_input = 2, interrupted = 75 };

/// A failure that is shown to the user: what went wrong, and what to do about it.
class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& cause, std::string remedy)
      : std::runtime_error(cause), code_(code), remedy_(std::move(remedy)) {}

  ExitCode code() const { return code_; }
  const std::string& remedy() const { return remedy_; }

 private:
  ExitCode code_;
  std::string remedy_;
};

/// A file or a setting is wrong.
struct InputError : Error {
  InputError(const std::string& cause, std::string remedy)
      : Error(ExitCode::bad_input, cause, std::move(remedy)) {}
};

/// The input was fine, but the run could not go on.
struct RunError : Error {
  RunError(const std::string& cause, std::string remedy)
      : Error(ExitCode::failed, cause, std::move(remedy)) {}
};

/// The exception being handled, as an Error. Call it only inside a catch block.
Error current_error();

/// The two-line message for the terminal.
std::string describe(const Error& error);

/// States an invariant. A broken one is a fault in the program, never in the user's input.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(invariant);
}

}  // namespace trainer
