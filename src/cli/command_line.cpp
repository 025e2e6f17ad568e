#include "cli/command_line.h"

#include <boost/program_options.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

namespace po = boost::program_options;

[[noreturn]] void refuse_flag(const std::string& written, Command command) {
  const std::string flag = split(written, '=').front();
  const std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  const std::string_view command_name = info_of(command).name;
  const Names known = option_names(command);
  const bool is_for_another =
      flag.starts_with("--") && std::ranges::count(options(), name, &Option::name) > 0;
  const auto guess =
      is_for_another ? std::nullopt : nearest(name == "lr" ? "learning-rate" : name, known);
  throw InputError(is_for_another ? fmt::format("{} does not apply to '{}'.", flag, command_name)
                                  : fmt::format("unknown flag {}.", in_quotes(flag)),
                   guess ? fmt::format("Did you mean '--{}'?", *guess)
                         : fmt::format("'trainer {} --help' lists the flags.", command_name));
}

Config flag_value(const Option& option, const std::string& text) {
  const bool is_structured = text.find_first_of("{[:") != std::string::npos;
  if (option.kind != Option::Kind::yaml || !is_structured) return Config::scalar(text);
  Config value = parse_yaml(text, fmt::format("--{}", option.name));
  value.origin.clear();
  return value;
}

po::parsed_options tokenize(const Names& arguments, Command command,
                            po::options_description& known) {
  for (const Option& option : options()) {
    if ((option.commands & command) == 0) continue;
    const std::string name(option.name);
    if (option.kind == Option::Kind::on_off) {
      known.add_options()(name.c_str(), "");
    } else {
      known.add_options()(name.c_str(), po::value<std::string>(), "");
    }
  }
  known.add_options()("help,h", "")("version", "");
  if (command == command_train) known.add_options()("print-out", "");
  try {
    // No guessing from a prefix: a script's "--val" would break when a flag is added.
    return po::command_line_parser(arguments)
        .options(known)
        .style(po::command_line_style::default_style & ~po::command_line_style::allow_guessing)
        .allow_unregistered()
        .run();
  } catch (const po::error& error) {
    throw InputError(
        std::string(error.what()) + ".",
        fmt::format("'trainer {} --help' describes the flags.", info_of(command).name));
  }
}

void append_to(Config& flags, const std::string& key, const std::string& word) {
  Config list = Config::list();
  for (const std::string& earlier : flags.find(key) ? flags.at(key).names() : Names{}) {
    list.items.push_back(Config::scalar(earlier));
  }
  list.items.push_back(Config::scalar(word));
  flags.set(key, list);
}

/// `last_flag` is the one before it. A shell makes several words of --model runs/*/best.h5.
void take_positional(CommandLine& line, const std::string& word, const std::string& last_flag) {
  if (line.command == command_compare) return append_to(line.flags, "runs", word);
  if ((line.command & kTrained) != 0 && (last_flag == "model" || last_flag == "ensemble")) {
    return append_to(line.flags, "ensemble", word);
  }
  if ((line.command & kTrain) == 0 || !line.job_file.empty()) {
    throw InputError(fmt::format("unexpected argument {}.", in_quotes(word)),
                     fmt::format("Usage: trainer {} {}", info_of(line.command).name,
                                 info_of(line.command).usage));
  }
  std::error_code missing;
  if (!std::filesystem::exists(word, missing) && word.find_first_of("./") == std::string::npos) {
    Names known;
    for (const CommandInfo& command : commands()) known.emplace_back(command.name);
    throw InputError(
        fmt::format("{} is neither a command nor a file.", in_quotes(word)),
        std::ranges::count(known, word) > 0 ? "Put the command first." : suggest(word, known));
  }
  line.job_file = word;
}

}  // namespace

CommandLine CommandLine::parse(const Names& arguments) {
  CommandLine line;
  auto rest = arguments.begin();
  if (rest != arguments.end() && *rest == "help") {
    line.wants_help = true;
    ++rest;
  }
  for (const CommandInfo& command : commands()) {
    if (rest == arguments.end() || *rest != command.name) continue;
    line.command = command.command;
    ++rest;
    break;
  }
  po::options_description known;
  std::string last_flag;
  for (const po::option& token : tokenize({rest, arguments.end()}, line.command, known).options) {
    if (token.position_key < 0) last_flag = token.string_key;
    if (token.position_key >= 0) {
      take_positional(line, token.value.front(), last_flag);
    } else if (token.unregistered) {
      refuse_flag(token.original_tokens.front(), line.command);
    } else if (token.string_key == "help") {
      line.wants_help = true;
    } else if (token.string_key == "version") {
      line.wants_version = true;
    } else if (token.string_key == "print-out") {
      line.wants_out = true;
    } else {
      // A later flag wins, so that a script can append to its defaults.
      const std::string text = token.value.empty() ? "true" : token.value.front();
      if (text.starts_with("--")) {
        throw InputError(fmt::format("--{} needs a value, but is followed by {}.", token.string_key,
                                     in_quotes(text)),
                         "Give the value after the flag.");
      }
      line.flags.set(token.string_key,
                     flag_value(*find_option(token.string_key, line.command), text));
    }
  }
  return line;
}

}  // namespace trainer
