#pragma once

// The JSON that Perfetto and Chromium's trace viewer open: a process for each rank.

#include <string>
#include <vector>

#include "base/text.h"
#include "runtime/tracer.h"

namespace trainer {

/// One rank's part of the document.
std::string trace_events(int rank, const std::string& title, const std::vector<TraceSpan>& spans);
std::string trace_document(const Names& ranks);

}  // namespace trainer
