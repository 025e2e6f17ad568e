#pragma once

#include <string>
#include <vector>

namespace trainer {

/// One line of `trainer doctor`.
struct Finding {
  enum class Status { ok, note, failed };

  std::string check;
  Status status = Status::ok;
  std::string detail;
  std::string remedy;  ///< For all but `ok`.
};

using Findings = std::vector<Finding>;

bool any_failed(const Findings& findings);
std::string to_string(const Findings& findings);
std::string to_json(const Findings& findings);

}  // namespace trainer
