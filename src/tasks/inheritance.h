#pragma once

#include "base/log.h"
#include "comm/world.h"
#include "tasks/task.h"

namespace trainer {

/// What a run takes over with a trained model's weights. A kept head means the classes that it was
/// trained on, and kept first layers expect the numbers that they were given.
class Inheritance {
 public:
  /// All ranks make it together.
  Inheritance(const TaskSpec& spec, World& world);

  /// Only the classes, columns, categories and statistics, and none for layers that start afresh.
  /// The classes of --classes outrank a checkpoint's.
  const Descriptions& kept() const { return kept_; }

  /// The classes of an output whose data has those `found`. The kept ones keep their numbers.
  /// Refuses new classes where it is not clear which units they should take.
  Names classes_for(std::size_t output, const Names& found, const Path& data, Log& log) const;

  /// `measured`, with the kept statistics in place of its own.
  Descriptions with_statistics(Descriptions measured, Log& log) const;

 private:
  TaskSpec spec_;
  Descriptions kept_;
  bool is_resumed_ = false;
};

/// `trained`, with the classes of --classes.
Descriptions with_stated_classes(Descriptions trained, const TaskSpec& spec);

/// How many classes an output can tell apart. Zero if it has no fixed number of units.
std::int64_t class_capacity(const ModelOutput& output);

}  // namespace trainer
