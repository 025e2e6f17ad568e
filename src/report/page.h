#pragma once

#include "base/scores.h"
#include "report/gallery.h"
#include "report/profile.h"
#include "report/summary.h"

namespace trainer {

/// report.html: one file that needs no network and runs no script.
struct Page {
  std::string title, description;
  const Summary& summary;
  Scores scores;        ///< The history's columns, between the epoch and the learning rate.
  std::string history;  ///< As in history.csv.
  std::string monitor;  ///< The score that chooses the best epoch.
  bool higher_is_better = false;
  bool has_schedule = false;  ///< Then the learning rate changes all the time, and not in drops.
  std::vector<Profile::Row> layers;
  const Gallery& gallery;

  std::string render() const;
};

// Its parts.
extern const std::string_view kPageStyle;
std::string render_gallery(const Gallery& gallery);

}  // namespace trainer
