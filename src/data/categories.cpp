#include "data/categories.h"

#include <algorithm>
#include <unordered_map>

#include "data/config_lists.h"

namespace trainer {
namespace {

const Names kEncodingNames{"number", "one-hot", "tags"};

}  // namespace

const Categories* categories_of(const std::string& column, const std::vector<Categories>& all) {
  auto found = std::ranges::find(all, column, &Categories::column);
  if (found == all.end()) {
    found = std::ranges::find(all, lower_case(column),
                              [](const Categories& one) { return lower_case(one.column); });
  }
  return found == all.end() ? nullptr : &*found;
}

std::vector<bool> category_channels(const Names& columns, const std::vector<Categories>& all) {
  std::unordered_map<std::string_view, std::size_t> widths;
  for (const Categories& one : all) widths[one.column] = one.width();
  std::vector<bool> channels;
  for (const std::string& column : columns) {
    const auto width = widths.find(column);
    const bool is_category = width != widths.end();
    channels.insert(channels.end(), is_category ? width->second : 1, is_category);
  }
  return channels;
}

Config categories_to_config(const std::vector<Categories>& all) {
  Config list = Config::list();
  for (const Categories& one : all) {
    Config& entry = list.items.emplace_back(Config::map());
    entry.set("column", Config::scalar(one.column));
    entry.set("encoding", Config::scalar(kEncodingNames[static_cast<std::size_t>(one.encoding)]));
    entry.set("values", list_of(one.values));
  }
  return list;
}

std::vector<Categories> categories_from_config(const Config* list) {
  std::vector<Categories> all;
  if (list == nullptr) return all;
  for (const Config& entry : list->items) {
    all.push_back({entry.at("column").string(), entry.at("values").names(),
                   static_cast<Categories::Encoding>(entry.at("encoding").choice(kEncodingNames))});
  }
  return all;
}

}  // namespace trainer
