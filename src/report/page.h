#pragma once

#include "base/config.h"
#include "base/scores.h"
#include "report/gallery.h"
#include "report/profile.h"
#include "report/summary.h"

namespace trainer {

/// report.html: one file that needs no network and runs no script.
struct Page {
  std::string title, description;
  const Summary& summary;
  Scores scores;  ///< The history's columns, between the epoch and the learning rate.
  History history;
  bool has_schedule = false;  ///< Then the learning rate changes all the time, and not in drops.
  std::vector<Profile::Row> layers;
  std::string results;  ///< What the model does, as HTML.
  const std::vector<Picture>& inputs;
  const Config& settings;

  std::string render() const;
};

// Its parts.
extern const std::string_view kPageStyle;
/// The frame of any page. `body` is HTML.
std::string render_document(const std::string& title, const std::string& description,
                            const std::string& body);
std::string render_inputs(const std::vector<Picture>& inputs);
/// The gallery is from that epoch.
std::string render_results(const Gallery& gallery, std::int64_t epoch);
/// The same, cut from an earlier page. Empty unless it shows that epoch.
std::string results_in(const std::string& page, std::int64_t epoch);

}  // namespace trainer
