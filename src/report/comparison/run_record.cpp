#include "report/comparison/run_record.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "checkpoint/progress_record.h"
#include "data/sources/file_list.h"
#include "formats/checkpoint.h"
#include "formats/csv.h"
#include "formats/yaml.h"
#include "report/json.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

bool is_run(const Path& folder) {
  std::error_code missing;
  return fs::exists(folder / "job.yaml", missing) && fs::exists(folder / "history.csv", missing);
}

/// Null where a part of the way is missing, as in the summary of a run that failed early.
Json member_of(Json document, const Names& keys) {
  for (const std::string& key : keys) {
    document = document.is_object() ? document.value(key, Json()) : Json();
  }
  return document;
}

/// Only the summary's `scores` show which class is a background. A spreadsheet may have saved the
/// file again.
History read_history(const Path& file, const Json& scores) {
  CsvReader reader(file);
  CsvRow row;
  if (!reader.next(row) || row.cells.size() < 3 || row.cells[0] != "epoch") {
    throw InputError(file.string() + " is not the history of a run.",
                     "Leave that run out, or resume it, which writes the file again.");
  }
  Scores columns;
  std::string mean;
  for (const std::string& name : std::span(row.cells).subspan(1, row.cells.size() - 2)) {
    const bool is_of_one_class = !mean.empty() && name.starts_with(mean + "_class_");
    if (!is_of_one_class) mean = name;
    columns.push_back({name, 0, is_of_one_class,
                       name == mean + "_class_0" && scores.contains(mean + kForegroundSuffix)});
  }
  std::string text;
  while (reader.next(row)) {
    for (std::string& cell : row.cells) std::ranges::replace(cell, ',', '.');
    text += join(row.cells, ",") + "\n";
  }
  return {text, columns};
}

std::int64_t epoch_of(const Path& checkpoint) {
  if (std::error_code missing; !fs::exists(checkpoint, missing)) return 0;
  const Progress progress = read_progress(CheckpointFile(checkpoint).progress());
  return progress.epoch + (progress.unfinished_row.empty() ? 0 : 1);
}

RunRecord read_run(const Path& folder) {
  const Json summary = Json::parse(std::ifstream(folder / "summary.json"), nullptr, false);
  const Json status = member_of(summary, {"status"}),
             monitor = member_of(summary, {"scores", "monitor"});
  const Json best = member_of(summary, {"scores", "best"}), epoch = member_of(best, {"epoch"});
  RunRecord run{.name = (folder / "").parent_path().string(),
                .status = status.is_string() ? status.get<std::string>() : "unfinished",
                .settings = read_yaml(folder / "job.yaml"),
                .history = read_history(folder / "history.csv", best),
                .best_epoch = epoch.is_number_integer() ? epoch.get<std::int64_t>()
                                                        : epoch_of(folder / "best.h5"),
                .monitor = monitor.is_string() ? monitor.get<std::string>() : ""};
  if (!run.settings.is_map()) run.settings.refuse("the settings of a run");
  run.higher_is_better = member_of(summary, {"scores", "mode"}) == "max";
  return run;
}

std::vector<Path> runs_in(const Path& path) {
  if (is_run(path)) return {path};
  std::vector<Path> found;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, unreadable)) {
    if (is_run(entry.path())) found.push_back(entry.path());
  }
  std::ranges::sort(found, precedes_naturally, &Path::native);
  if (!found.empty()) return found;
  throw InputError(
      path.string() + " is not the folder of a run, and holds none.",
      "Name folders with a job.yaml and a history.csv, or the folder that they are in.");
}

}  // namespace

Scores RunRecord::best_scores() const {
  const auto row = std::ranges::find(history.rows, best_epoch, &History::Row::epoch);
  return row == history.rows.end() ? Scores{} : row->scores;
}

std::vector<RunRecord> read_runs(const Names& paths) {
  constexpr std::size_t kMostRuns = 1000;
  std::vector<RunRecord> runs;
  std::set<Path> seen;
  for (const std::string& path : paths) {
    // A shell's runs/* also gives an earlier page, or a log.
    if (std::error_code missing; paths.size() > 1 && fs::is_regular_file(path, missing)) continue;
    for (const Path& folder : runs_in(path)) {
      if (seen.insert(fs::canonical(folder)).second) runs.push_back(read_run(folder));
      if (runs.size() > kMostRuns) {
        throw InputError("there are more than 1,000 runs.", "Compare fewer at a time.");
      }
    }
  }
  if (runs.empty()) runs_in(paths.at(0));
  return runs;
}

}  // namespace trainer
