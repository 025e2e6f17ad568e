#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "device/device.h"
#include "graph/operations/convolution.h"
#include "graph/operations/matmul.h"
#include "graph/operations/recurrent.h"

namespace trainer {

/// A model repeats its shapes, and the planner asks again for each variant of a step.
template <class Descriptor>
class RoutineCache {
 public:
  template <class Library>
  std::shared_ptr<Routine> get(Library& library, const Descriptor& descriptor) {
    for (const auto& [known, routine] : entries_) {
      if (known == descriptor) return routine;
    }
    return entries_.emplace_back(descriptor, make_routine(library, descriptor)).second;
  }

 private:
  std::vector<std::pair<Descriptor, std::shared_ptr<Routine>>> entries_;
};

}  // namespace trainer
