#include "checkpoint/progress_record.h"

namespace trainer {
namespace {

Config whole(std::int64_t number) { return Config::scalar(std::to_string(number)); }

std::int64_t whole(const Config& map, const char* key) { return map.at(key).integer(0, INT64_MAX); }

Config state_config(const MonitorState& state) {
  Config config = Config::map();
  config.set("best", Config::exact(state.best));
  config.set("waited", whole(state.waited));
  config.set("cooldown", whole(state.cooldown));
  return config;
}

MonitorState read_state(const Config& config) {
  return {config.at("best").stored_number(), whole(config, "waited"), whole(config, "cooldown")};
}

void write_device_state(Config& map, const kernels::StepState& state) {
  map.set("updates", whole(state.updates));
  map.set("loss_scale", Config::exact(state.loss_scale));
  map.set("updates_at_scale", whole(state.updates_at_scale));
}

kernels::StepState read_device_state(const Config& map) {
  return {whole(map, "updates"), static_cast<float>(map.at("loss_scale").number(1)),
          static_cast<std::int32_t>(map.at("updates_at_scale").integer(0))};
}

Config list_config(const BatchSplit& numbers) {
  Config list = Config::list();
  for (const std::int64_t number : numbers) list.items.push_back(whole(number));
  return list;
}

/// Empty for a checkpoint that has none.
BatchSplit read_list(const Config& map, const char* key) {
  BatchSplit numbers;
  for (const Config& item : map.find(key) ? map.at(key).items : std::vector<Config>{}) {
    numbers.push_back(item.integer(0));
  }
  return numbers;
}

}  // namespace

Config to_config(const Progress& progress) {
  Config config = Config::map();
  config.set("step", whole(progress.step));
  config.set("epoch", whole(progress.epoch));
  config.set("position", whole(progress.position));
  config.set("learning_rate", Config::exact(progress.learning_rate));
  Config totals = Config::list();
  for (const double value : progress.running.values) totals.items.push_back(Config::exact(value));
  config.set("running_totals", totals);
  config.set("precision", Config::scalar(progress.precision));
  config.set("earlier_steps", whole(progress.earlier_steps));
  write_device_state(config, progress.device_states[0]);
  Config others = Config::list();
  for (const kernels::StepState& state : std::span(progress.device_states).subspan(1)) {
    write_device_state(others.items.emplace_back(Config::map()), state);
  }
  if (!others.items.empty()) config.set("later_optimizers", others);
  config.set("data_fingerprint", Config::scalar(progress.data_fingerprint));
  config.set("best_model", state_config(progress.callbacks.best_model));
  config.set("early_stopping", state_config(progress.callbacks.early_stopping));
  config.set("plateau", state_config(progress.callbacks.plateau));
  config.set("unfinished_row", Config::scalar(progress.unfinished_row));
  config.set("shares", list_config(progress.split.local_batches));
  config.set("micro_batches", list_config(progress.split.micro_batches));
  config.set("small_workspaces", list_config(progress.split.small_workspaces));
  if (progress.split.is_sharded) config.set("sharded", Config::scalar("true"));
  return config;
}

Progress read_progress(const Config& config) {
  Totals running;
  for (const Config& value : config.at("running_totals").items) {
    running.values.push_back(value.stored_number());
  }
  std::vector states{read_device_state(config)};
  if (const Config* others = config.find("later_optimizers")) {
    std::ranges::transform(others->items, std::back_inserter(states), read_device_state);
  }
  return {.step = whole(config, "step"),
          .epoch = whole(config, "epoch"),
          .position = whole(config, "position"),
          .learning_rate = config.at("learning_rate").stored_number(),
          .running = running,
          .precision = config.at("precision").text,
          .device_states = states,
          .data_fingerprint = config.at("data_fingerprint").text,
          .earlier_steps = config.find("earlier_steps") ? whole(config, "earlier_steps") : 0,
          .callbacks = {read_state(config.at("best_model")),
                        read_state(config.at("early_stopping")), read_state(config.at("plateau"))},
          .unfinished_row = config.at("unfinished_row").text,
          .split = {read_list(config, "shares"), read_list(config, "micro_batches"),
                    read_list(config, "small_workspaces"), config.find("sharded") != nullptr}};
}

}  // namespace trainer
