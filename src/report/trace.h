#pragma once

// The JSON that Perfetto and Chromium's trace viewer open: a process for each rank.

#include <string>
#include <vector>

#include "base/text.h"

namespace trainer {

struct TraceSpan {
  std::string lane, name, layer;
  double start = 0, seconds = 0;  ///< On a clock that all ranks share.
  std::int64_t launches = 0, bytes = 0;
};

/// One rank's part of the document.
std::string trace_events(int rank, const std::string& title, const std::vector<TraceSpan>& spans);
std::string trace_document(const Names& ranks);

}  // namespace trainer
