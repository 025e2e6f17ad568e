#include "cli/objective_reader.h"

#include <algorithm>

#include "cli/setting_values.h"

namespace trainer {
namespace {

std::map<int, float> read_class_weights(const Config& weights, const Job& job) {
  if (!weights.is_map() && !weights.is_list()) {
    weights.refuse("a map from class to weight", "Write it like {0: 1, 1: 5}.");
  }
  const std::int64_t classes = std::max<std::int64_t>(job.model.outputs()[0].shape.back(), 2);
  std::map<int, float> by_class;
  for (const Config& weight : weights.items) {
    const std::int64_t label =
        weights.is_list() ? std::ssize(by_class) : parse_integer(weight.key).value_or(-1);
    if (label < 0 || label >= classes || !job.objective->is_crossentropy()) {
      throw InputError(
          fmt::format("{} names a class that the model and its loss do not have.",
                      weights.subject()),
          fmt::format("Use a cross-entropy loss, and the classes 0 to {}.", classes - 1));
    }
    by_class[static_cast<int>(label)] = static_cast<float>(weight.number(0));
  }
  return by_class;
}

}  // namespace

void read_objective(const Config& settings, Command command, Job& job) {
  job.objective = Objective::parse(
      require(settings, "loss",
              "Choose sparse_categorical_crossentropy for classes, binary_crossentropy for yes or "
              "no, or mean_squared_error for quantities."),
      settings.find("metrics"));
  job.objective->check(job.model);
  const Config* weights = settings.find("class-weight");
  if (weights && command == command_train)
    job.data.class_weights = read_class_weights(*weights, job);
}

void record_objective(const Job& job, Config& settings) {
  Config metrics = Config::list();
  for (const std::string& name : job.objective->metrics)
    metrics.items.push_back(Config::scalar(name));
  settings.set("metrics", metrics);
}

}  // namespace trainer
