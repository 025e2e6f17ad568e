#pragma once

#include <span>
#include <string_view>

#include "base/text.h"

namespace trainer {

enum Command : unsigned {
  command_train = 1U,
  command_evaluate = 2U,
  command_predict = 4U,
  command_doctor = 8U,
  command_plan = 32U,
  command_export = 64U,
  command_pack = 128U,
  command_compare = 256U,
};

// Sets of commands.
inline constexpr unsigned kTrain = command_train | command_plan;  // A plan is of a training job.
inline constexpr unsigned kMeasures = kTrain | command_evaluate;
inline constexpr unsigned kTrained = command_evaluate | command_predict;
inline constexpr unsigned kJobs = kTrain | kTrained;
inline constexpr unsigned kAll = kJobs | command_doctor;

struct CommandInfo {
  Command command;
  std::string_view name;
  std::string_view usage;  ///< What follows the name.
  std::string_view summary;
  std::string_view example;
};

std::span<const CommandInfo> commands();
const CommandInfo& info_of(Command command);

/// A setting, as a flag and as a key of a job file.
struct Option {
  enum class Kind {
    on_off,
    text,
    path,  ///< In a job file, relative to that file.
    yaml,  ///< As a flag, it may be YAML on one line.
  };
  std::string_view group;
  std::string_view name;
  Kind kind;
  std::string_view value;  ///< Its placeholder in the help.
  unsigned commands;
  std::string_view help;
};

/// In the order of the help, and of a resolved job file.
std::span<const Option> options();
Names option_names(Command command);
const Option* find_option(std::string_view name, Command command);

}  // namespace trainer
