#include "interop/torch/state_dict.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/byte_order.h"

namespace trainer::torch {
namespace {

const Names kStatusNames{"whole", "folded", "foreign"};

template <class Items>
Config list_config_of(const Items& items) {
  Config list = Config::list();
  for (const auto& item : items) list.items.push_back(Config::scalar(fmt::to_string(item)));
  return list;
}

Shape sizes_in(const Config* list) {
  Shape sizes;
  for (const Config& size : list ? list->items : std::vector<Config>{}) {
    sizes.push_back(size.integer(0));
  }
  return sizes;
}

StateArray read_array(const Config& config) {
  const auto text = [&](const char* key) {
    return config.find(key) ? config.at(key).string() : "";
  };
  const Shape order = sizes_in(config.find("order"));
  StateArray array{config.key,
                   text("variable"),
                   sizes_in(config.find("shape")),
                   {order.begin(), order.end()},
                   sizes_in(config.find("gates"))};
  if (!config.find("order")) array.order = axes_between(0, array.shape.size());
  const Axes gates(array.gates.begin(), array.gates.end());
  if (!std::ranges::is_permutation(array.order, axes_between(0, array.shape.size())) ||
      !std::ranges::is_permutation(gates, axes_between(0, gates.size()))) {
    config.refuse("as the import has written it", "Import the ONNX file again.");
  }
  if (const Config* half = config.find("half")) array.half = half->integer(0, 1);
  array.difference = text("difference");
  array.is_integer = text("integer") == "true";
  array.has_infinities = text("infinities") == "true";
  array.checksum = text("checksum");
  return array;
}

Config config_of(const StateArray& array) {
  Config config = Config::map();
  const auto set = [&](const char* key, bool is_needed, Config value) {
    if (is_needed) config.set(key, std::move(value));
  };
  set("variable", true, Config::scalar(array.variable));
  set("shape", true, list_config_of(array.shape));
  set("order", !std::ranges::is_sorted(array.order), list_config_of(array.order));
  set("gates", !array.gates.empty(), list_config_of(array.gates));
  set("half", array.half.has_value(), Config::scalar(std::to_string(array.half.value_or(0))));
  set("difference", !array.difference.empty(), Config::scalar(array.difference));
  set("integer", array.is_integer, Config::scalar("true"));
  set("infinities", array.has_infinities, Config::scalar("true"));
  set("checksum", !array.checksum.empty(), Config::scalar(array.checksum));
  return config;
}

}  // namespace

std::string checksum_of(std::span<const float> values) {
  return fmt::format("x{:x}", stable_hash(raw_bytes(values)));
}

StateDict StateDict::from_config(const Config& config) {
  if (config.is_null()) return {Status::foreign};
  StateDict state{static_cast<Status>(config.at("status").choice(kStatusNames))};
  if (const Config* arrays = config.find("arrays")) {
    for (const Config& array : arrays->items) state.arrays.push_back(read_array(array));
  }
  if (const Config* unused = config.find("unused")) state.unused = unused->names();
  if (const Config* file = config.find("file")) state.file = file->string();
  return state;
}

Config StateDict::to_config() const {
  Config config = Config::map();
  config.set("status", Config::scalar(kStatusNames.at(static_cast<std::size_t>(status))));
  if (status != Status::whole) return config;
  config.set("file", Config::scalar(file.string()));
  Config all = Config::map();
  for (const StateArray& array : arrays) all.items.emplace_back(config_of(array)).key = array.key;
  config.set("arrays", std::move(all));
  if (!unused.empty()) config.set("unused", list_config_of(unused));
  return config;
}

}  // namespace trainer::torch
