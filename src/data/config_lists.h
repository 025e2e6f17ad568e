#pragma once

// The lists in what checkpoints and packs say about their data. An empty one may be left out.

#include "base/config.h"

namespace trainer {

inline Config list_of(const Names& texts) {
  Config list = Config::list();
  for (const std::string& text : texts) list.items.push_back(Config::scalar(text));
  return list;
}

inline std::vector<Config> items_of(const Config& map, const char* key) {
  const Config* list = map.find(key);
  return list ? list->elements() : std::vector<Config>{};
}

inline Names texts_of(const Config& map, const char* key) {
  Names texts;
  for (const Config& item : items_of(map, key)) texts.push_back(item.text);
  return texts;
}

}  // namespace trainer
