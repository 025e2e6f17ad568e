#include "model/layer_problems.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace trainer {
namespace {

constexpr std::size_t kMostListed = 40;

std::string as_yaml_key(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_./").find(letter) != std::string::npos;
  };
  return std::ranges::all_of(name, is_plain) ? name : in_quotes(name);
}

/// The loader has these, but they do not do exactly what Keras's layers do.
bool belongs_in_augment(const LayerProblem& problem) {
  return is_among(problem.type,
                  {"RandAugment", "RandomElasticTransform", "RandomErasing", "MixUp", "CutMix"});
}

std::string cause_of(const LayerProblem& problem) {
  const std::string layer = fmt::format("layer {}", in_quotes(problem.path));
  if (problem.type == "Lambda") {
    return layer + " is a Lambda. It holds Python code, which trainer never runs.";
  }
  if (belongs_in_augment(problem)) {
    return fmt::format("{} is a {}, which is a transform here. List it under 'augment'.", layer,
                       problem.type);
  }
  if (!problem.is_known_type) {
    return fmt::format("{} is of the unknown type {}.", layer, in_quotes(problem.type));
  }
  return fmt::format("{}: {} {}", layer, problem.error.what(), problem.error.remedy());
}

std::string mending_line(const LayerProblem& problem) {
  const std::string key = "  " + as_yaml_key(problem.path);
  if (belongs_in_augment(problem)) return key + ": Identity";
  if (!problem.is_known_type) return key + ": {Expression: {formula: \"...\"}}";
  Names changes;
  for (const std::string& argument : problem.arguments) {
    changes.push_back(as_yaml_key(argument) + ": null");
  }
  return fmt::format("{}: {{{}}}", key, changes.empty() ? "argument: value" : join(changes));
}

}  // namespace

void refuse_layers(const std::vector<LayerProblem>& problems, const std::string& source,
                   bool is_imported) {
  if (problems.size() == 1 && !is_imported) {
    throw InputError(problems[0].error.what(), problems[0].error.remedy());
  }
  Names causes;
  Names lines;
  for (const LayerProblem& problem : problems) {
    if (causes.size() == kMostListed) {
      causes.push_back(fmt::format("and {} more.", problems.size() - kMostListed));
      break;
    }
    causes.push_back(is_imported ? cause_of(problem)
                                 : problem.error.what() + (" " + problem.error.remedy()));
    lines.push_back(mending_line(problem));
  }
  const std::string cause =
      fmt::format("{} of {} cannot be built:\n- {}", counted(std::ssize(problems), "layer"), source,
                  join(causes, "\n- "));
  if (!is_imported) throw InputError(cause, "Correct them.");
  throw InputError(
      cause,
      "Put these lines into a job file. Write a formula of x, or of x1, x2, ..., for what a layer\n"
      "does, or give built-in layers. A null drops an argument, and with it its effect.\n"
      "replace:\n" +
          join(lines, "\n"));
}

}  // namespace trainer
