#include "data/sources/source.h"

#include <algorithm>

namespace trainer {

const ArrayEntry* Source::find(std::string_view name) const {
  if (name.starts_with('/')) name.remove_prefix(1);
  const auto entry = std::ranges::find(arrays, name, &ArrayEntry::name);
  return entry == arrays.end() ? nullptr : &*entry;
}

}  // namespace trainer
