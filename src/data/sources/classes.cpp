#include "data/sources/classes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainer {

std::int32_t Numbering::number_of(const std::string& name) {
  const auto [entry, is_new] = numbers_.try_emplace(name, names_.size());
  if (is_new) names_.push_back(name);
  return entry->second;
}

ClassList::ClassList(const Names& found, const Names& of_model, const Path& where, const char* noun)
    : names(of_model.empty() ? found : of_model) {
  if (of_model.empty()) std::ranges::sort(names);
  Numbering known;
  for (const std::string& name : names) known.number_of(name);
  for (const std::string& name : found) {
    number_of_found.push_back(known.number_of(name));
    if (number_of_found.back() < std::ssize(names)) continue;
    throw InputError(fmt::format("{} has the {} {}, which the training data did not have.",
                                 where.string(), noun, in_quotes(name)),
                     nearest(name, names) ? suggest(name, names) : "Rename it, or leave it out.");
  }
}

}  // namespace trainer
