#include "tasks/detection/classes.h"

#include <fmt/format.h>

#include "base/error.h"

namespace trainer::detection {
namespace {

Categories saved_in(const Descriptions& trained) {
  Categories classes;
  if (trained.targets.empty()) return classes;
  const Description& description = trained.targets[0];
  for (std::size_t i = 0; i < std::min(description.classes.size(), description.class_ids.size());
       ++i) {
    classes.push_back({description.classes[i], description.class_ids[i]});
  }
  return classes;
}

Categories taken_from(const DetectionDataset& dataset, std::int64_t count) {
  Categories classes = dataset.categories;
  if (std::ssize(classes) == count) return classes;
  const std::string path = dataset.source.path.string();
  if (!classes.empty()) {
    throw InputError(
        fmt::format("{} has {} of object, but the model tells {} apart.", path,
                    counted(std::ssize(classes), "kind"), count),
        fmt::format("Write 'classes: {0}' in the model. The background does not count.\n"
                    "For a checkpoint's model, add: --replace '{{mask_rcnn: {{classes: {0}}}}}'",
                    classes.size()));
  }
  for (std::int64_t i = 1; i <= count; ++i) {
    classes.push_back({std::to_string(i), std::to_string(i)});
  }
  return classes;
}

}  // namespace

Classes::Classes(const DetectionDataset& dataset, std::int64_t count, const Descriptions& trained)
    : path_(dataset.source.path), classes_(saved_in(trained)), categories_(dataset.categories) {
  if (std::ssize(classes_) != count) classes_ = taken_from(dataset, count);
  for (const Category& category : categories_) numbers_.push_back(number_of(category));
  for (std::size_t i = 0; i < categories_.size(); ++i) {
    if (numbers_[i] != kUnknown) classes_[numbers_[i]].id = categories_[i].id;
  }
}

std::int64_t Classes::number_of(const Category& category) const {
  const bool is_nameless =
      category.name == kNamelessCategory || classes_[0].name == kNamelessCategory;
  if (classes_.size() == 1 && categories_.size() == 1 && is_nameless) return 0;
  // Some tools export a name twice, and then the id decides.
  std::int64_t number = kUnknown;
  for (std::int64_t i = 0; i < std::ssize(classes_); ++i) {
    if (classes_[i].name != category.name) continue;
    if (number == kUnknown || classes_[i].id == category.id) number = i;
  }
  return number;
}

Descriptions Classes::to_save() const {
  Description description;
  for (const Category& category : classes_) {
    description.classes.push_back(category.name);
    description.class_ids.push_back(category.id);
  }
  return {.inputs = {Description{}}, .targets = {description}};
}

void Classes::renumber(Objects& objects) const {
  for (Object& object : objects) {
    const std::string& name = categories_[object.category].name;
    object.category = numbers_[object.category];
    if (object.category != kUnknown) continue;
    throw InputError(fmt::format("{} has the class {}, which the training data does not have.",
                                 path_.string(), in_quotes(name)),
                     suggest(name, to_save().targets[0].classes));
  }
}

}  // namespace trainer::detection
