#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "device/device.h"
#include "graph/fused_group.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/recurrent.h"

namespace trainer {

// What tells most problems apart, so that a model of many widths need not compare them all.
inline Shape main_sizes(const Convolution& p) { return {p.batch, p.in_channels, p.out_channels}; }
inline Shape main_sizes(const Matmul& p) { return {p.m, p.n, p.k}; }
inline Shape main_sizes(const Recurrent& p) { return {p.batch, p.features, p.units}; }
inline Shape main_sizes(const Attention& p) { return {p.batch, p.queries, p.keys}; }
inline Shape main_sizes(const FusedGroup& group) { return group.domain; }

/// A model repeats its shapes, and the planner asks again for each variant of a step.
template <class... Problem>
class RoutineCache {
 public:
  template <class Library>
  std::shared_ptr<Routine> get(Library& library, const Problem&... problem) {
    Entries& alike = entries_[main_sizes(std::get<0>(std::tie(problem...)))];
    for (const auto& [known, routine] : alike) {
      if (known == std::tie(problem...)) return routine;
    }
    std::shared_ptr<Routine> routine = make_routine(library, problem...);
    return alike.emplace_back(std::tuple(problem...), std::move(routine)).second;
  }

 private:
  using Entries = std::vector<std::pair<std::tuple<Problem...>, std::shared_ptr<Routine>>>;
  std::map<Shape, Entries> entries_;
};

}  // namespace trainer
