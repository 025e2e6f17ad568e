#include "formats/checkpoint.h"
#include "tasks/splitter.h"

namespace trainer {
namespace {

/// A run's data, as its checkpoint describes it.
class ReleasedRun {
 public:
  explicit ReleasedRun(const CheckpointFile& checkpoint) : settings_(checkpoint.job()) {
    const std::string both = checkpoint.progress().at("data_fingerprint").text;
    fingerprint_ = both.substr(0, both.find(' '));
    path_ = text_of("data");
    split_ = {.fraction = parse_number(text_of("validation-split")).value_or(0),
              .rule = text_of("split") == "last" ? SplitRule::last : SplitRule::random,
              .seed = static_cast<std::uint64_t>(parse_integer(text_of("seed")).value_or(0)),
              .by = text_of("split-by")};
  }

  Path first_weights() const { return text_of("weights"); }

  std::optional<Exposure> exposure(const DataSettings& now, const Population& data,
                                   const ReopenData& reopen) const {
    const bool has_groups = split_.by.empty() || split_.by == now.split_by;
    if (has_groups && is_same(data)) return redraw(data);
    for (const Path& path : {path_, now.path}) {
      try {
        if (!reopen) break;
        const Population then = reopen(path, split_.by);
        if (is_same(then)) return redraw(then);
      } catch (const InputError&) {
        // It is gone, or does not suit this job.
      }
    }
    // A series that has gone on is validated on an end that lies later still.
    const bool is_later = data.source->rows_of && split_.by.empty() && now.split_by.empty() &&
                          now.validation_fraction <= split_.fraction && data.source_size > size();
    if (is_later) return std::nullopt;
    const bool is_here = place_of(path_) == place_of(now.path);
    return Exposure{fingerprint_, place_of(is_here ? data.source->path : path_)};
  }

 private:
  std::string text_of(const char* key) const {
    const Config* value = settings_.find(key);
    return value ? value->text : "";
  }

  /// The fingerprint of arrays and files starts with their number.
  std::int64_t size() const {
    return parse_integer(fingerprint_.substr(0, fingerprint_.find('-'))).value_or(0);
  }

  bool is_same(const Population& data) const {
    if (fingerprint_.starts_with(data.fingerprint)) {
      // A further part says that samples were skipped, which shifts the split.
      return !fingerprint_.substr(data.fingerprint.size()).starts_with('-');
    }
    // Other targets, or another size of the input, change the fingerprint of the same samples.
    return place_of(path_) == place_of(data.source->path) && size() == data.source_size &&
           size() == data.selection.size() && !settings_.find("skip-bad-samples");
  }

  Exposure redraw(const Population& data) const {
    const Division division = split_.fraction > 0
                                  ? Division::draw(data.selection, *data.source, split_)
                                  : Division{data.selection, Selection(0)};
    Exposure exposure =
        Exposure::of(data, Census::quick(data, division.training), division.validation);
    exposure.fraction = split_.fraction;
    return exposure;
  }

  Config settings_;
  std::string fingerprint_;
  Path path_;
  Selection::Split split_;
};

}  // namespace

Exposures released_exposures(const Path& checkpoint, const DataSettings& settings,
                             const Population& data, const ReopenData& reopen) {
  constexpr int kLongestChain = 16;
  Exposures all;
  Path file = checkpoint;
  for (int runs = 0; runs < kLongestChain; ++runs) {
    try {
      const ReleasedRun run{CheckpointFile(file)};
      if (auto exposure = run.exposure(settings, data, reopen)) {
        all.insert(all.begin(), *std::move(exposure));
      }
      file = run.first_weights();
    } catch (const InputError&) {
      break;  // The first weights came from no checkpoint, or from one that is gone.
    }
  }
  return all;
}

}  // namespace trainer
