#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace trainer {

/// A layer that cannot be built as it is written.
struct LayerProblem {
  std::string path;
  std::string type;
  bool is_known_type = false;
  Names arguments;  ///< Those that are wrong or unknown.
  Error error;
};

/// Throws all of them as one InputError, with the job-file lines that would mend them.
/// `is_imported` says that the user cannot edit the layers where they stand.
[[noreturn]] void refuse_layers(const std::vector<LayerProblem>& problems,
                                const std::string& source, bool is_imported);

}  // namespace trainer
