#pragma once

#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "device/device.h"
#include "graph/fused_group.h"
#include "graph/operations/convolution.h"
#include "graph/operations/matmul.h"
#include "graph/operations/recurrent.h"

namespace trainer {

/// A model repeats its shapes, and the planner asks again for each variant of a step.
template <class... Problem>
class RoutineCache {
 public:
  template <class Library>
  std::shared_ptr<Routine> get(Library& library, const Problem&... problem) {
    for (const auto& [known, routine] : entries_) {
      if (known == std::tie(problem...)) return routine;
    }
    std::shared_ptr<Routine> routine = make_routine(library, problem...);
    return entries_.emplace_back(std::tuple(problem...), std::move(routine)).second;
  }

 private:
  std::vector<std::pair<std::tuple<Problem...>, std::shared_ptr<Routine>>> entries_;
};

}  // namespace trainer
