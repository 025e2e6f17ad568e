#include "base/arguments.h"
#include "job/readers.h"

namespace trainer {

void move_schedule(Config& settings) {
  const Config* schedule = settings.find("learning-rate");
  if (!schedule || !schedule->is_map()) return;
  const Config optimizer = settings.at("optimizer");
  const std::string name = Arguments(optimizer, "optimizer").name();
  const Config* given = optimizer.find(name);
  Config arguments =
      given ? *given : Config{.kind = Config::Kind::map, .origin = optimizer.place()};
  if (arguments.is_map()) {
    arguments.set("learning_rate", *schedule);
    Config scheduled{.kind = Config::Kind::map, .origin = optimizer.origin};
    scheduled.set(name, arguments);
    settings.set("optimizer", scheduled);
  }
  settings.set("learning-rate", {});
}

Optimizer read_optimizer(const Config& settings) {
  Optimizer optimizer = Optimizer::parse(settings.at("optimizer"));
  if (const Config* rate = settings.find("learning-rate")) {
    optimizer.learning_rate = rate->number(0);
  }
  if (const Config* steps = settings.find("warmup-steps")) {
    optimizer.schedule.warm_up(steps->integer(0));
  }
  return optimizer;
}

}  // namespace trainer
