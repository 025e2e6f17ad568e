#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/text.h"

namespace trainer {

/// What each operation of a step costs, from the steps that were timed in full.
class Profile {
 public:
  struct Cost {
    double seconds = 0, flops = 0, bytes = 0;
  };
  struct Row {
    std::string name;
    Cost cost;  ///< In one step.
    double fraction = 0;
  };

  void add(const std::string& layer, const std::string& operation, const Cost& cost);
  void end_step() { ++steps_; }

  // The costliest first.
  std::vector<Row> by_layer() const;
  std::vector<Row> by_operation() const;
  std::vector<Row> by_both() const;

  /// The tables of --profile.
  Names describe() const;

 private:
  std::vector<Row> grouped(bool by_layer, bool by_operation) const;

  std::map<std::pair<std::string, std::string>, Cost> costs_;
  int steps_ = 0;
};

}  // namespace trainer
