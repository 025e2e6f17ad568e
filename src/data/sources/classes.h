#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "data/sources/source.h"

namespace trainer {

/// Numbers names in the order in which they first come.
class Numbering {
 public:
  std::int32_t number_of(const std::string& name);
  const Names& names() const { return names_; }

 private:
  std::unordered_map<std::string, std::int32_t> numbers_;
  Names names_;
};

struct ClassList {
  /// The model's classes if it has any, and else those `found`, sorted by their bytes as Keras
  /// sorts them. Refuses a class that the model lacks; `where` is for that message.
  ClassList(const Names& found, const Names& of_model, const Path& where,
            const char* noun = "class");

  Names names;
  std::vector<std::int32_t> number_of_found;
};

/// Whether the model takes two images where the data has one, so that pairs will be drawn. Their
/// classes only tell which belong together, and need not be the model's.
inline bool draws_pairs(const SourceOptions& options, std::size_t image_arrays) {
  return options.input_shapes.size() == 2 && image_arrays == 1 &&
         options.input_shapes[0] == options.input_shapes[1];
}

}  // namespace trainer
