#pragma once

#include "report/accounting.h"
#include "report/verdict.h"

namespace trainer {

/// What the verdict's advice depends on, as rank 0 sees it.
Circumstances circumstances_of(Loop& loop, const Accounting& accounting, bool has_cache);

}  // namespace trainer
