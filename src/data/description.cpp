#include "data/description.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "data/config_lists.h"
#include "data/gaps.h"

namespace trainer {
namespace {

Config config_of(const Description& description) {
  Config config = Config::map();
  const auto add = [&](const char* key, const auto& values, const auto& spell) {
    if (values.empty()) return;
    Config list = Config::list();
    for (const auto& value : values) list.items.push_back(spell(value));
    config.set(key, list);
  };
  const auto kind = static_cast<std::size_t>(description.kind);
  config.set("kind", Config::scalar(Description::kind_names()[kind]));
  if (!description.axes.empty()) config.set("axes", Config::scalar(description.axes));
  if (const std::optional<Interval>& range = description.range) {
    add("range", std::array{range->low, range->high}, Config::exact);
  }
  if (description.bits != 32) config.set("bits", Config::exact(description.bits));
  if (description.padding) config.set("padding", Config::exact(*description.padding));
  if (description.has_gaps) config.set("gaps", Config::scalar("true"));
  if (description.scale != 1) config.set("scale", Config::exact(description.scale));
  add("mean", description.mean, Config::exact);
  add("deviation", description.deviation, Config::exact);
  add("filling", description.filling, Config::exact);
  if (!description.name.empty()) config.set("name", Config::scalar(description.name));
  add("classes", description.classes, Config::scalar);
  add("class-ids", description.class_ids, Config::scalar);
  add("columns", description.columns, Config::scalar);
  if (!description.categories.empty()) {
    config.set("categories", categories_to_config(description.categories));
  }
  if (!description.labels.empty()) config.set("labels", description.labels.to_config());
  if (description.is_white) config.set("white", Config::scalar("true"));
  return config;
}

std::vector<float> floats_of(const Config& map, const char* key,
                             float least = std::numeric_limits<float>::lowest()) {
  std::vector<float> numbers;
  for (const Config& item : items_of(map, key)) {
    numbers.push_back(static_cast<float>(item.number(least)));
  }
  return numbers;
}

Description description_of(const Config& config) {
  Description description;
  if (const Config* kind = config.find("kind")) {
    description.kind = static_cast<Description::Kind>(kind->choice(Description::kind_names()));
  }
  if (const Config* axes = config.find("axes")) description.axes = axes->text;
  if (const std::vector<Config> range = items_of(config, "range"); range.size() == 2) {
    description.range = {range[0].number(), range[1].number()};
  }
  if (const Config* value = config.find("padding")) description.padding = value->number();
  if (const Config* bits = config.find("bits")) {
    description.bits = 8 << bits->choice({"8", "16", "32"});
  }
  description.filling = floats_of(config, "filling");
  if (const Config* name = config.find("name")) description.name = name->text;
  description.has_gaps = config.find("gaps") != nullptr;
  if (const Config* scale = config.find("scale")) {
    description.scale = static_cast<float>(scale->number());
  }
  description.mean = floats_of(config, "mean");
  description.deviation = floats_of(config, "deviation", std::numeric_limits<float>::min());
  if (description.mean.size() != description.deviation.size()) {
    config.refuse("a deviation for each mean");
  }
  description.classes = texts_of(config, "classes");
  description.class_ids = texts_of(config, "class-ids");
  description.columns = texts_of(config, "columns");
  description.categories = categories_from_config(config.find("categories"));
  description.labels = MaskLabels::parse(config.find("labels"));
  description.is_white = config.find("white") != nullptr;
  return description;
}

}  // namespace

const Names& Description::kind_names() {
  static const Names kNames{"unknown",           "values", "image",          "token-ids",
                            "padded-sequence",   "class",  "labels",         "mask",
                            "overlapping-masks", "points", "relative-points"};
  return kNames;
}

bool Description::is_padding(std::span<const float> step) const {
  return padding && std::ranges::count(step, *padding) == std::ssize(step);
}

void Description::prepare(std::span<float> values, const Shape& shape) const {
  const std::size_t width = padding && !shape.empty() ? shape.back() : values.size();
  for (std::size_t first = 0; first < values.size(); first += width) {
    const std::span<float> step = values.subspan(first, width);
    if (is_padding(step)) continue;
    for (float& value : step) value *= scale;
    standardize(step);
    if (!padding) continue;
    // A step that equals the mean, or is missing, must not pass for padding.
    fill_gaps(step, 0);
    if (is_padding(step)) step[0] += 1e-6F * std::max(1.0F, std::abs(step[0]));
  }
}

void Description::standardize(std::span<float> values) const {
  for (std::size_t c = 0; c < mean.size(); ++c) {
    const float factor = 1 / deviation[c];
    for (std::size_t i = c; i < values.size(); i += mean.size()) {
      values[i] = (values[i] - mean[c]) * factor;
    }
  }
}

void Description::fill(std::span<float> values) const {
  if (filling.empty()) return fill_gaps(values, 0);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) values[i] = filling[i % filling.size()];
  }
}

void Description::restore(std::span<float> values) const {
  for (std::size_t c = 0; c < mean.size(); ++c) {
    for (std::size_t i = c; i < values.size(); i += mean.size()) {
      values[i] = values[i] * deviation[c] + mean[c];
    }
  }
}

Config Descriptions::to_config() const {
  const auto configs_of = [](const std::vector<Description>& all) {
    Config list = Config::list();
    for (const Description& description : all) list.items.push_back(config_of(description));
    return list;
  };
  Config config = Config::map();
  config.set("inputs", configs_of(inputs));
  config.set("targets", configs_of(targets));
  return config;
}

Descriptions Descriptions::from_config(const Config* saved) {
  Descriptions result;
  if (!saved) return result;
  for (const Config& item : items_of(*saved, "inputs")) {
    result.inputs.push_back(description_of(item));
  }
  for (const Config& item : items_of(*saved, "targets")) {
    result.targets.push_back(description_of(item));
  }
  return result;
}

}  // namespace trainer
