#pragma once

#include "cli/command_line.h"
#include "runtime/session.h"

namespace trainer {

/// What a command is given. All ranks run it together.
struct Invocation {
  World& world;
  Log& log;
  Config settings;
  Hardware hardware;
  GpuLoader load_gpus;
  Names arguments;
  std::string command_text;  ///< As it could be typed again, without --gpus.

  Session open_session() const { return {world, log, hardware, load_gpus, command_text}; }
  bool wants_json() const { return settings.find("json") != nullptr; }
  /// To standard output, from rank 0.
  void print(const std::string& text) const;
};

ExitCode train_command(const Invocation& invocation);
ExitCode plan_command(const Invocation& invocation);
ExitCode evaluate_command(const Invocation& invocation);
ExitCode predict_command(const Invocation& invocation);
ExitCode compare_command(const Invocation& invocation);
ExitCode export_command(const Invocation& invocation);
ExitCode pack_command(const Invocation& invocation);
ExitCode doctor_command(const Invocation& invocation);

/// The whole program. Returns its exit code.
int run_program(const Names& words, const GpuLoader& load_gpus);

}  // namespace trainer
