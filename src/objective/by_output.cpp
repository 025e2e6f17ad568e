#include "objective/by_output.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainer {
namespace {

using Outputs = std::vector<ModelOutput>;

Names names_of(const Outputs& outputs) {
  Names names;
  for (const ModelOutput& output : outputs) names.push_back(output.name);
  return names;
}

/// `Name: {argument: value}` is a map too, and an output may be called like a loss.
bool is_by_name(const Config& setting, const Outputs& outputs) {
  if (!setting.is_map() || setting.items.empty()) return false;
  const Config& first = setting.items.front();
  if (std::ranges::count(outputs, first.key, &ModelOutput::name) > 0) return true;
  return outputs.size() > 1 && (setting.items.size() > 1 || first.is_scalar() || first.is_list());
}

/// Of a map by name, or a list in order. An output without an entry gets a null one.
std::vector<Config> one_for_each(const Config& setting, const Outputs& outputs) {
  const Names names = names_of(outputs);
  if (!setting.is_map()) {
    if (setting.elements().size() == outputs.size()) return setting.elements();
    throw InputError(
        fmt::format("{} needs one entry for each of the model's outputs ({}), but has {}.",
                    setting.subject(), join(names), setting.elements().size()),
        fmt::format("List them in that order, or by name: {{{}: ...}}.", names[0]));
  }
  std::vector<Config> entries(outputs.size());
  for (const Config& entry : setting.items) {
    const auto name = std::ranges::find(names, entry.key);
    if (name == names.end()) {
      throw InputError(
          fmt::format("{}: the model has no output {}.", setting.place(), in_quotes(entry.key)),
          suggest(entry.key, names));
    }
    entries[name - names.begin()] = entry;
  }
  return entries;
}

}  // namespace

PerOutput losses_by_output(const Config& setting, const Outputs& outputs) {
  const bool is_each = is_by_name(setting, outputs) || (setting.is_list() && outputs.size() > 1);
  PerOutput losses;
  for (const Config& entry :
       is_each ? one_for_each(setting, outputs) : std::vector(outputs.size(), setting)) {
    losses.push_back(entry.is_null() ? std::vector<Config>{} : entry.elements());
  }
  return losses;
}

PerOutput metrics_by_output(const Config* setting, const Outputs& outputs) {
  if (!setting) return PerOutput(outputs.size());
  const bool is_each =
      is_by_name(*setting, outputs) ||
      (setting->is_list() && std::ranges::any_of(setting->items, &Config::is_list));
  PerOutput metrics;
  for (const Config& entry :
       is_each ? one_for_each(*setting, outputs) : std::vector(outputs.size(), *setting)) {
    metrics.push_back(metric_entries(entry));
  }
  return metrics;
}

std::vector<double> weights_by_output(const Config* setting, const Outputs& outputs) {
  std::vector<double> weights(outputs.size(), 1);
  if (!setting) return weights;
  Config listed = *setting;
  if (setting->is_scalar()) {
    listed.kind = Config::Kind::list;
    for (const std::string& part : setting->names()) {
      listed.items.push_back(*setting);
      listed.items.back().text = part;
    }
  }
  std::ranges::transform(one_for_each(listed, outputs), weights.begin(),
                         [](const Config& entry) { return entry.is_null() ? 1 : entry.number(); });
  return weights;
}

std::vector<Config> metric_entries(const Config& metrics) {
  std::vector<Config> entries;
  for (Config& entry : metrics.elements()) {
    if (!entry.is_scalar()) {
      if (!entry.is_null()) entries.push_back(entry);
      continue;
    }
    for (const std::string& name : entry.names()) {
      entry.text = name;
      if (std::ranges::count(entries, name, &Config::text) == 0) entries.push_back(entry);
    }
  }
  return entries;
}

}  // namespace trainer
