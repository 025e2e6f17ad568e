#include "interop/keras/import/calls.h"

#include <algorithm>

#include "interop/keras/json.h"

namespace trainer::keras {
namespace {

constexpr const char* kTensor = "__keras_tensor__";
constexpr const char* kConstant = "_CONSTANT_VALUE";

/// [layer, call, output], and in Keras 2's nodes the keywords after them.
bool is_triple(const Config& value, const LayerNames& layers) {
  return value.is_list() && (value.items.size() == 3 || value.items.size() == 4) &&
         (layers.contains(value.items[0].text) || value.items[0].text == kConstant) &&
         parse_integer(value.items[1].text);
}

/// Spells Keras 2's tensors as Keras 3 does, and hands over the keywords that each of them repeats.
Config respelt(Config value, const LayerNames& layers, Config& keywords) {
  if (!is_triple(value, layers)) {
    for (Config& item : value.items) item = respelt(std::move(item), layers, keywords);
    return value;
  }
  if (value.items.size() == 4 && value.items[3].is_map()) keywords = value.items[3];
  Config tensor = value.items[2];
  if (value.items[0].text != kConstant) {
    Config config = Config::map();
    config.set("keras_history", value);
    tensor = Config::map();
    tensor.set("class_name", Config::scalar(kTensor));
    tensor.set("config", config);
  }
  tensor.key = value.key;
  return tensor;
}

void collect(const Config& value, std::vector<Reference>& references) {
  if (const auto reference = as_reference(value)) return references.push_back(*reference);
  for (const Config& item : in_flat_order(value)) collect(item, references);
}

}  // namespace

Call read_call(const Config& node, const LayerNames& layers) {
  if (const Config* arguments = node.find("args")) {
    return {arguments->items, entry_of(node, "kwargs", Config::Kind::map)};
  }
  Call call;
  const Config first = respelt(node, layers, call.keywords);
  call.arguments = {first.is_list() && first.items.size() == 1 ? first.items[0] : first};
  Config unused;
  call.keywords = respelt(call.keywords, layers, unused);
  return call;
}

Call in_attention_order(Call call) {
  for (const char* key : {"query", "value", "key", "attention_mask"}) {
    const Config* given = call.keywords.find(key);
    if (!given) continue;
    call.arguments.push_back(*given);
    const bool is_mask = given->key == "attention_mask";
    call.keywords.set(
        key, is_mask ? Config::scalar(as_reference(*given) ? "true" : "a constant") : Config{});
    if (is_mask && !as_reference(call.arguments.back())) call.arguments.pop_back();
  }
  return call;
}

std::vector<Reference> read_ends(const Config& ends, const LayerNames& layers) {
  Config unused;
  std::vector<Reference> references;
  collect(respelt(ends, layers, unused), references);
  if (references.empty()) refuse_structure(ends, in_quotes(ends.key) + " names no layer");
  return references;
}

std::optional<Reference> as_reference(const Config& argument) {
  if (text_of(argument, "class_name") != kTensor) return std::nullopt;
  const Config& history = entry_of(entry_of(argument, "config", Config::Kind::map), "keras_history",
                                   Config::Kind::list);
  const auto index = [&](std::size_t i) {
    const auto number =
        i < history.items.size() ? parse_integer(history.items[i].text) : std::nullopt;
    if (!number || *number < 0) refuse_structure(history, "a tensor comes from no layer");
    return *number;
  };
  const std::int64_t call = index(1);
  return Reference{history.items[0].text, call, index(2)};
}

std::vector<Reference> references_in(const Call& call) {
  std::vector<Reference> references;
  for (const Config& argument : call.arguments) collect(argument, references);
  collect(call.keywords, references);
  return references;
}

std::vector<Config> in_flat_order(const Config& container) {
  std::vector<Config> items = container.items;
  if (container.is_map()) std::ranges::stable_sort(items, {}, &Config::key);
  return items;
}

}  // namespace trainer::keras
