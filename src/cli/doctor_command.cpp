#include "cli/commands.h"
namespace trainer {
ExitCode doctor_command(const Invocation&) { return ExitCode::done; }
}  // namespace trainer
