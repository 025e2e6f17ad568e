#include "data/preprocessing.h"

#include <limits>

namespace trainer {
namespace {

using Facts = Preprocessing::Facts;

Config config_of(const Facts& facts) {
  Config config = Config::map();
  const auto add = [&](const char* key, const auto& values, const auto& spell) {
    if (values.empty()) return;
    Config list = Config::list();
    for (const auto& value : values) list.items.push_back(spell(value));
    config.set(key, list);
  };
  add("mean", facts.mean, Config::exact);
  add("deviation", facts.deviation, Config::exact);
  add("classes", facts.classes, Config::scalar);
  add("class-ids", facts.class_ids, Config::scalar);
  add("columns", facts.columns, Config::scalar);
  if (facts.is_white) config.set("white", Config::scalar("true"));
  return config;
}

std::vector<Config> items_of(const Config* map, const char* key) {
  const Config* list = map ? map->find(key) : nullptr;
  return list ? list->elements() : std::vector<Config>{};
}

Facts facts_of(const Config& config) {
  Facts facts;
  for (const Config& item : items_of(&config, "mean")) {
    facts.mean.push_back(static_cast<float>(item.number()));
  }
  for (const Config& item : items_of(&config, "deviation")) {
    facts.deviation.push_back(static_cast<float>(item.number(std::numeric_limits<float>::min())));
  }
  if (facts.mean.size() != facts.deviation.size()) config.refuse("a deviation for each mean");
  for (const Config& item : items_of(&config, "classes")) facts.classes.push_back(item.text);
  for (const Config& item : items_of(&config, "class-ids")) facts.class_ids.push_back(item.text);
  for (const Config& item : items_of(&config, "columns")) facts.columns.push_back(item.text);
  facts.is_white = config.find("white") != nullptr;
  return facts;
}

}  // namespace

void Facts::standardize(std::span<float> values) const {
  for (std::size_t c = 0; c < mean.size(); ++c) {
    const float factor = 1 / deviation[c];
    for (std::size_t i = c; i < values.size(); i += mean.size()) {
      values[i] = (values[i] - mean[c]) * factor;
    }
  }
}

void Facts::restore(std::span<float> values) const {
  for (std::size_t c = 0; c < mean.size(); ++c) {
    for (std::size_t i = c; i < values.size(); i += mean.size()) {
      values[i] = values[i] * deviation[c] + mean[c];
    }
  }
}

Config Preprocessing::to_config() const {
  const auto list_of = [](const std::vector<Facts>& all) {
    Config list = Config::list();
    for (const Facts& facts : all) list.items.push_back(config_of(facts));
    return list;
  };
  Config config = Config::map();
  config.set("inputs", list_of(inputs));
  config.set("targets", list_of(targets));
  return config;
}

Preprocessing Preprocessing::from_config(const Config* saved) {
  Preprocessing result;
  for (const Config& item : items_of(saved, "inputs")) result.inputs.push_back(facts_of(item));
  for (const Config& item : items_of(saved, "targets")) result.targets.push_back(facts_of(item));
  return result;
}

}  // namespace trainer
