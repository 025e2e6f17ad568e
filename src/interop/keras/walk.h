#pragma once

#include <functional>
#include <vector>

namespace trainer::keras {

/// For each node, those that it reads.
using NodeSources = std::vector<std::vector<std::size_t>>;

/// Keras's depth-first walk from a model's outputs. Returns the nodes as it finishes them, and
/// calls `enter` as it meets them. It does not recurse, as a chain may be thousands of layers long.
inline std::vector<std::size_t> walk_back(const std::vector<std::size_t>& outputs,
                                          const NodeSources& sources,
                                          const std::function<void(std::size_t)>& enter = {}) {
  std::vector<std::size_t> finished;
  std::vector<std::size_t> path;
  std::vector<std::size_t> next_source(sources.size());
  std::vector<bool> is_entered(sources.size());
  const auto visit = [&](std::size_t node) {
    if (is_entered[node]) return;
    is_entered[node] = true;
    path.push_back(node);
    if (enter) enter(node);
  };
  for (const std::size_t output : outputs) {
    for (visit(output); !path.empty();) {
      const std::size_t node = path.back();
      if (next_source[node] < sources[node].size()) {
        visit(sources[node][next_source[node]++]);
      } else {
        finished.push_back(node);
        path.pop_back();
      }
    }
  }
  return finished;
}

}  // namespace trainer::keras
