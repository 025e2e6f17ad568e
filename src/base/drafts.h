#pragma once

// A file is written under a hidden name, as a draft, until it is whole. These keep the drafts of a
// command that was killed from staying for good.

#include "base/files.h"

namespace trainer {

/// Beside `destination`. The name tells which process writes it.
Path draft_path(const Path& destination);
bool is_draft_of(const Path& file, const Path& destination);

/// Those whose process has ended, or, from another host, that nothing has touched for an hour.
void remove_abandoned_drafts(const Path& folder);

/// The draft must stay at its address until it is forgotten.
void remember_draft(const Path& draft);
void forget_draft(const Path& draft);
/// Of the drafts that are remembered. A signal handler may call it.
void remove_open_drafts();

}  // namespace trainer
