#include "checkpoint/earlier_run.h"

#include "formats/checkpoint.h"
#include "interop/saved_settings.h"
#include "interop/weight_files.h"

namespace trainer {

std::optional<EarlierRun> EarlierRun::of(const StartingPoint& start) {
  for (const char* name : {"last.h5", "previous.h5", "best.h5"}) {
    if (!start.resumed_folder) break;
    const Path file = *start.resumed_folder / name;
    if (!std::filesystem::exists(file)) continue;
    try {
      EarlierRun run{file, CheckpointFile(file).job(), true};
      run.exposures();
      return run;
    } catch (const InputError&) {
      // The resume itself goes back to a sound checkpoint, and says so.
    }
  }
  if (start.weights.empty()) return std::nullopt;
  Config settings;
  try {
    settings = saved_settings(start.weights);
  } catch (const InputError&) {
    // Loading the weights will say what is wrong with the file, if anything is.
  }
  if (!settings.find("preprocessing") && !settings.find("data")) return std::nullopt;
  return EarlierRun{start.weights, std::move(settings)};
}

std::optional<Exposures> EarlierRun::exposures() const {
  const Config* brief = settings.find(kTrainedOnKey);
  if (!brief) return std::nullopt;
  if (is_checkpoint(file)) return parse_exposures(CheckpointFile(file).trained_on(), file);
  // An exported file has no digests. The checkpoint that a run made it from lies beside it.
  const Path beside = file.parent_path() / "best.h5";
  try {
    const CheckpointFile checkpoint(beside);
    const Config saved = checkpoint.job();
    if (const Config* same = saved.find(kTrainedOnKey); same && same->text == brief->text) {
      return parse_exposures(checkpoint.trained_on(), beside);
    }
  } catch (const InputError&) {
    // It has been exported, or copied away.
  }
  return parse_exposures(brief->text, file);
}

}  // namespace trainer
