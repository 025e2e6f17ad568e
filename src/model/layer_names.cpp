#include "model/layer_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace trainer {
namespace {

/// Names become paths in HDF5 files, and items of comma-separated lists.
bool is_usable(const std::string& name) {
  const auto is_odd = [](const std::string& part) {
    return part.empty() || part == "." || part == "..";
  };
  return name.find(',') == std::string::npos && !name.ends_with('/') &&
         std::ranges::none_of(split(name, '/'), is_odd);
}

}  // namespace

std::string snake_case(const std::string& type) {
  const auto is_lower = [&](std::size_t at) {
    return at < type.size() && std::islower(static_cast<unsigned char>(type[at])) != 0;
  };
  std::string name;
  for (std::size_t at = 0; at < type.size(); ++at) {
    const auto letter = static_cast<unsigned char>(type[at]);
    if (at > 0 && std::isupper(letter) != 0 && (is_lower(at - 1) || is_lower(at + 1))) name += '_';
    name += static_cast<char>(std::tolower(letter));
  }
  return name;
}

std::string LayerNames::add(const std::string& type, const Config* given) {
  std::string name = given ? given->string() : "";
  if (given && !is_usable(name)) given->refuse("a name without ',', and with words round any '/'");
  if (given && taken_.contains(name)) {
    given->refuse("a name that no earlier layer has", "Rename one of the two.");
  }
  // As in keras.applications.
  const std::string stem = type.starts_with("ResNet") ? lower_case(type) : snake_case(type);
  while (name.empty() || taken_.contains(name)) {
    const int number = numbered_[type]++;
    name = stem + (number == 0 ? "" : fmt::format("_{}", number));
  }
  taken_.insert(name);
  return name;
}

}  // namespace trainer
