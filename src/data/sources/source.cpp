#include "data/sources/source.h"

#include <algorithm>

namespace trainer {

const ArrayEntry* Source::find(std::string_view name) const {
  if (name.starts_with('/')) name.remove_prefix(1);
  const auto entry = std::ranges::find(arrays, name, &ArrayEntry::name);
  return entry == arrays.end() ? nullptr : &*entry;
}

const ArrayEntry* Source::find_in_any_case(std::string_view name) const {
  if (const ArrayEntry* entry = find(name)) return entry;
  if (name.starts_with('/')) name.remove_prefix(1);
  const auto is_meant = [wanted = lower_case(name)](const ArrayEntry& entry) {
    return lower_case(entry.name) == wanted;
  };
  if (std::ranges::count_if(arrays, is_meant) != 1) return nullptr;
  return &*std::ranges::find_if(arrays, is_meant);
}

Names columns_of(const Source& source, const Names& arrays) {
  Names columns;
  for (const std::string& name : arrays) {
    const ArrayEntry* entry = source.find(name);
    const Names own = entry && !entry->columns.empty() ? entry->columns : Names{name};
    columns.insert(columns.end(), own.begin(), own.end());
  }
  return columns;
}

}  // namespace trainer
