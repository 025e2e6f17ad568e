#include <algorithm>
#include <array>

#include "base/sizes.h"
#include "data/transforms/transforms.h"
#include "formats/checkpoint.h"
#include "job/readers.h"
#include "job/setting_values.h"

namespace trainer {
namespace {

Names names_of(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  if (value == nullptr) return {};
  // To YAML, a field such as {class} without quotes is a map.
  const bool is_field = value->is_map() && value->items.size() == 1 && value->items[0].is_null();
  return is_field ? Names{"{" + value->items[0].key + "}"} : value->names();
}

std::uint64_t read_size(const Config& value) {
  const std::optional<std::uint64_t> bytes = parse_bytes(value.string());
  if (!bytes) value.refuse("a size such as 512MiB or 20GiB");
  return *bytes;
}

Shape read_tile(const Config& value) {
  constexpr std::int64_t kLargest = 1 << 16;
  Shape tile;
  for (const std::string& word : value.names()) tile.push_back(parse_integer(word).value_or(0));
  if (tile.size() == 1) tile.push_back(tile[0]);
  const auto is_size = [](std::int64_t size) { return size >= 1 && size <= kLargest; };
  if (tile.empty() || tile.size() > 3 || !std::ranges::all_of(tile, is_size)) {
    value.refuse("a size such as 256,256 or 64,128,128");
  }
  return tile;
}

std::vector<Description::Kind> read_kinds(const Config& value) {
  using enum Description::Kind;
  constexpr std::array kOfOutputs{
      values, image, one_class, labels, mask, overlapping_masks, points, relative_points};
  Names names;
  for (const auto kind : kOfOutputs) {
    names.push_back(Description::kind_names()[static_cast<int>(kind)]);
  }
  std::vector<Description::Kind> kinds;
  for (const std::string& name : value.names()) {
    const Config word{
        .kind = Config::Kind::scalar, .text = name, .key = value.key, .origin = value.origin};
    kinds.push_back(kOfOutputs.at(word.choice(names)));
  }
  return kinds;
}

/// Without its crops, a model that trains on would see shrunken images in place of parts of them.
void take_sizing(Config& settings, const Config& saved) {
  const Config* augment = saved.find("augment");
  if (!augment || augment->is_scalar() || settings.find("augment")) return;
  const Path resumed = resumed_checkpoint(settings);
  if (!resumed.empty() && !CheckpointFile(resumed).job().find("augment")) return;
  Config sizing = Config::list();
  for (const Config& layer : augment->elements()) {
    const Config one = Config::list({layer});
    if (AugmentSetting::parse(&one).changes_size()) sizing.items.push_back(layer);
  }
  if (!sizing.items.empty() && !settings.find("input-shape")) settings.set("augment", sizing);
}

void read_statistics(const Config& settings, DataSettings& data) {
  if (!settings.find("mean") && !settings.find("deviation")) return;
  if (data.standardize) {
    throw InputError("'standardize' measures the statistics that 'mean' and 'deviation' state.",
                     "Keep one of the two ways.");
  }
  const auto numbers = [&](const char* key, float fallback, double least) {
    const Config* given = settings.find(key);
    if (!given) return std::vector{fallback};
    std::vector<float> all;
    for (const std::string& word : given->names()) {
      const Config number{Config::Kind::scalar, word, {}, key, given->origin};
      all.push_back(static_cast<float>(number.number(least)));
    }
    if (all.empty()) given->refuse("a number, or one for each channel");
    return all;
  };
  data.mean = numbers("mean", 0, std::numeric_limits<float>::lowest());
  data.deviation = numbers("deviation", 1, 1e-30);
}

Fold read_fold(const Config& value) {
  constexpr std::int64_t kMostFolds = 10'000;
  const Names words = split(value.string(), '/');
  const auto number = [&](std::size_t i) {
    return words.size() == 2 ? parse_integer(words[i]).value_or(0) : 0;
  };
  if (number(0) < 1 || number(0) > number(1) || number(1) < 2 || number(1) > kMostFolds) {
    value.refuse("one of several folds, from 1/5 to 5/5 for five");
  }
  return {number(0) - 1, number(1)};
}

Balancing read_balancing(const Config& settings) {
  const Config *weights = settings.find("class-weight"), *sampling = settings.find("sampling");
  const bool by_weights = weights && weights->text == "balanced";
  if (!sampling || sampling->choice({"uniform", "balanced"}) == 0) {
    return by_weights ? Balancing::by_weights : Balancing::none;
  }
  if (!by_weights) return Balancing::by_sampling;
  throw InputError(
      "'class-weight' and 'sampling' are both balanced, so rare classes would count twice over.",
      "Keep one of them.");
}

void read_split(const Config& settings, DataSettings& data) {
  data.validation = path_of(settings, "validation");
  data.validation_fraction = settings.at("validation-split").fraction();
  data.split =
      static_cast<SplitRule>(settings.at("split").choice({"random", "last", "interleaved"}));
  if (const Config* fold = settings.find("fold")) {
    if (data.has_validation()) {
      throw InputError(fold->subject() + " chooses the validation data, which is set already.",
                       "Remove 'validation' and 'validation-split'.");
    }
    data.fold = read_fold(*fold);
    data.validation_fraction = 1 / static_cast<double>(data.fold.count);
  }
  if (data.split == SplitRule::interleaved && data.fold.count == 0 && !data.split_by.empty()) {
    settings.at("split").refuse("random or last, with 'split-by'");
  }
  if (!data.validation.empty() && data.validation_fraction > 0) {
    throw InputError("both 'validation' and 'validation-split' are set.", "Keep one of them.");
  }
  if (!data.split_by.empty() && !data.has_validation() && data.window == 0) {
    throw InputError("'split-by' is set, but nothing is split.",
                     "Add --validation-split, say 0.2.");
  }
}

}  // namespace

DataSettings read_source(const Config& settings) {
  DataSettings data{
      .path = require(settings, "data", "Give a file or a folder, as a flag or in the job file.")
                  .string(),
      .inputs = names_of(settings, "inputs"),
      .targets = names_of(settings, "targets"),
      .sample_weights = names_of(settings, "sample-weights"),
      .skip_bad_samples = is_on(settings, "skip-bad-samples"),
      .images = ImageSettings::parse(settings),
      .cache_folder = path_of(settings, "cache-dir")};
  if (const Config* name = settings.find("split-by")) {
    data.split_by = name->is_map() ? names_of(settings, "split-by").at(0) : name->string();
  }
  data.table = {.series = names_of(settings, "series"),
                .time = names_of(settings, "time"),
                .categories = names_of(settings, "categories"),
                .one_hot = names_of(settings, "one-hot")};
  if (const Config* format = settings.find("time-format")) {
    data.table.time_format = format->string();
  }
  if (const Config* rows = settings.find("window")) data.window = rows->integer(1);
  if (const Config* rows = settings.find("horizon")) data.horizon = rows->integer(0);
  if (const Config* value = settings.find("missing-value")) {
    const bool is_finite = lower_case(value->text) != "nan" && !value->text.ends_with("inf");
    data.missing_value = is_finite ? value->number() : value->stored_number();
  }
  if (const Config* size = settings.find("cache-size")) data.cache_bytes = read_size(*size);
  if (const Config* count = settings.find("loader-threads")) {
    data.loader_threads = count->integer(1, 256);
  }
  if (settings.find("horizon") && data.window == 0) {
    throw InputError("'horizon' is set without a window.", "Add --window, or remove it.");
  }
  return data;
}

DataSettings read_data(const Config& settings) {
  DataSettings data = read_source(settings);
  read_split(settings, data);
  data.trained_inputs = names_of(settings, "trained-inputs");
  data.trained_targets = names_of(settings, "trained-targets");
  data.trained = Descriptions::from_config(settings.find("preprocessing"));
  data.rescale = static_cast<float>(settings.at("rescale").number());
  if (data.rescale == 0) settings.at("rescale").refuse("other than zero");
  if (const Config* factor = settings.find("rescale-targets")) {
    data.target_rescale = static_cast<float>(factor->number());
    if (data.target_rescale == 0) factor->refuse("other than zero");
  }
  if (const Config* times = settings.find("repeat")) data.repeat = times->integer(1);
  data.scans = ScanSettings::parse(settings);
  data.balancing = read_balancing(settings);
  data.standardize = is_on(settings, "standardize");
  read_statistics(settings, data);
  data.new_statistics = is_on(settings, "new-statistics");
  if (const Config* classes = settings.find("classes")) data.classes = *classes;
  if (const Config* kinds = settings.find("output-kind")) data.output_kinds = read_kinds(*kinds);
  if (const Config* tile = settings.find("tile")) data.tile = read_tile(*tile);
  if (const Config* augment = settings.find("augment")) {
    AugmentSetting::parse(augment);  // A mistake is refused before any data is scanned.
    data.augment = *augment;
  }
  return data;
}

void take_data_defaults(Config& settings, const Config& saved, Command command) {
  Names keys{"rescale",       "rescale-targets", "window",     "horizon",
             "missing-value", "alignment",       "tiff-pages", "output-kind"};
  if (!settings.find("mean") && !settings.find("deviation")) keys.emplace_back("standardize");
  if (!is_on(settings, "standardize")) keys.insert(keys.end(), {"mean", "deviation"});
  if ((command & kTrain) == 0) keys.insert(keys.end(), {"augment", "preprocessing"});
  keys.insert(keys.end(), {"series", "time", "time-format"});
  keys.insert(keys.end(), ScanSettings::kKeys.begin(), ScanSettings::kKeys.end());
  // A window stays within one group, in any data.
  if (saved.find("window")) keys.emplace_back("split-by");
  take_missing(settings, saved, keys);
  if ((command & kTrain) != 0) return take_sizing(settings, saved);
  for (const std::string key : {"inputs", "targets"}) {
    if (const Config* names = saved.find(key)) settings.set("trained-" + key, *names);
  }
}

}  // namespace trainer
