#include <fmt/format.h>

#include <algorithm>

#include "cli/command_line.h"

namespace trainer {
namespace {

constexpr std::size_t kIndent = 30;
constexpr std::size_t kWidth = 88;

std::string two_columns(const std::string& left, std::string_view right) {
  std::string text;
  std::string line = fmt::format("  {:<{}}", left, kIndent - 3);
  for (const std::string& word : split(right, ' ')) {
    if (line.size() + 1 + word.size() > kWidth) {
      text += line + "\n";
      line.assign(kIndent - 1, ' ');
    }
    line += " " + word;
  }
  return text + line + "\n";
}

std::string flags_of(Command command) {
  Names groups;
  for (const Option& option : options()) {
    const bool is_new = std::ranges::count(groups, option.group) == 0;
    if (is_new && (option.commands & command) != 0) groups.emplace_back(option.group);
  }
  std::string text;
  for (const std::string& group : groups) {
    text += "\n" + group + "\n";
    for (const Option& option : options()) {
      if (option.group != group || (option.commands & command) == 0) continue;
      text += two_columns(fmt::format("--{} {}", option.name, option.value), option.help);
    }
  }
  return text;
}

}  // namespace

std::string short_usage() {
  std::string text =
      "trainer trains neural networks on GPUs or CPUs, alone or under mpirun and srun.\n"
      "The number of ranks changes the speed, not the result.\n\n";
  for (const CommandInfo& command : commands()) {
    text +=
        fmt::format("  trainer {} {}\n      {}\n", command.name, command.usage, command.summary);
  }
  return text + "\n'trainer COMMAND --help' lists a command's flags.\n";
}

std::string help_for(Command command) {
  const CommandInfo& info = info_of(command);
  std::string text = command == command_train
                         ? short_usage() +
                               "Those of train follow. Each is also a key of the job file, which "
                               "is ./trainer.yaml\nunless you name one. Flags win. --print-out "
                               "only prints the folder that they name.\n"
                         : fmt::format("trainer {} {}\n{}.\n", info.name, info.usage, info.summary);
  return text + flags_of(command) + fmt::format("\nExample\n  {}\n", info.example) +
         "\nExit codes: 0 done, 1 failed while running, 2 bad input or settings.\n";
}

}  // namespace trainer
