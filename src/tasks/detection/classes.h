#pragma once

#include "data/description.h"
#include "tasks/detection/dataset.h"

namespace trainer::detection {

/// What the model's classes mean, and which of them each of a dataset's categories is.
class Classes {
 public:
  /// `trained` is what a run has saved. Where it has no classes, they are the dataset's.
  Classes(const DetectionDataset& dataset, std::int64_t count, const Descriptions& trained);

  /// In the model's order, with the dataset's ids where it has the same categories.
  const Categories& all() const { return classes_; }
  Descriptions to_save() const;
  /// From the dataset's categories to the model's. Refuses one that the model lacks.
  void renumber(Objects& objects) const;

 private:
  static constexpr std::int64_t kUnknown = -1;
  std::int64_t number_of(const Category& category) const;

  Path path_;
  Categories classes_, categories_;
  std::vector<std::int64_t> numbers_;  ///< For each of the categories.
};

}  // namespace trainer::detection
