#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "data/column.h"
#include "data/config_lists.h"
#include "data/loader/loader.h"
#include "data/masks/mask_files.h"
#include "data/sources/aligned_array.h"
#include "data/sources/names.h"
#include "data/sources/pack/pack.h"
#include "data/sources/pack/records.h"
#include "data/sources/pack/sample_record.h"
#include "data/splits/selection.h"
#include "formats/images/image_writer.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

using Type = Hdf5PlainWriter::Type;

/// Masks are stored decoded, so whatever their files' headers and palettes say is applied now.
void settle_masks(Source& source, bool hold_classes) {
  const auto first = std::ranges::find(source.arrays, Content::images, &ArrayEntry::content);
  const ArrayEntry* named = source.inputs.empty() ? nullptr : source.find(source.inputs[0]);
  for (ArrayEntry& entry : source.arrays) {
    if (entry.content != Content::masks) continue;
    if (first != source.arrays.end()) {
      entry = aligned_to(entry, named && named->sizes_vary() ? *named : *first,
                         source.images.alignment);
    }
    entry = with_mask_style(entry, source.images.labels, hold_classes);
  }
}

/// Writes one source as a group of the pack.
class PartWriter {
 public:
  PartWriter(Hdf5File& file, const Source& source, const SourceOptions& options, std::string group)
      : file_(file),
        source_(source),
        options_(options),
        group_(std::move(group)),
        kept_(source.arrays.front().shape[0]) {}

  /// Only a source of files has bad samples, and all of its arrays have one length.
  Names leave_out_bad_samples(int threads) {
    std::map<std::int64_t, std::string> bad;
    std::mutex mutex;
    for (const ArrayEntry& entry : source_.arrays) {
      if (!entry.sizes_vary()) continue;
      const std::unique_ptr<Array> array = entry.open();
      const auto check = [&](std::int64_t index, Scratch& scratch) {
        try {
          array->read(index, {.least_size = {1, 1}}, scratch.sample);
        } catch (const InputError& error) {
          if (!options_.skip_bad_samples) refuse_sample(error.what(), error.remedy());
          const std::scoped_lock lock(mutex);
          bad.emplace(index, error.what());
        }
      };
      scan(entry.shape[0], threads, check,
           [&](std::int64_t done) { options_.progress("files", done); });
    }
    std::vector<std::int64_t> indices;
    Names causes = source_.skipped;
    for (const auto& [index, cause] : bad) {
      indices.push_back(index);
      causes.push_back(cause);
    }
    kept_ = kept_.without(indices);
    left_out_ = std::ssize(indices);
    if (kept_.size() == 0) {
      throw InputError(source_.path.string() + " has no sample that can be read.",
                       "Check that it is the right data.");
    }
    return causes;
  }

  std::int64_t samples() const { return kept_.size(); }

  /// Returns its entry in the table of contents.
  Config write() {
    Config arrays = Config::list();
    for (const ArrayEntry& entry : source_.arrays) {
      if (element_count(entry.shape) == 0) continue;
      const std::string name = fmt::format("{}/{}", group_, arrays.items.size());
      entry.sizes_vary() ? write_images(name, entry) : write_numbers(name, entry);
      Config& about = arrays.items.emplace_back(Config::map());
      about.set("name", Config::scalar(entry.name));
      about.set("content", Config::scalar(kPackContents[static_cast<std::size_t>(entry.content)]));
      about.set("classes", list_of(entry.classes));
      about.set("columns", list_of(entry.columns));
      if (!entry.categories.empty()) {
        about.set("categories", categories_to_config(entry.categories));
      }
    }
    write_about_samples();
    Config part = Config::map();
    part.set("arrays", arrays);
    part.set("others", list_of(source_.others));
    part.set("inputs", list_of(source_.inputs));
    part.set("targets", list_of(source_.targets));
    part.set("weights", list_of(source_.weights));
    part.set("keys", list_of(source_.key_names));
    part.set("remarks", list_of(source_.remarks));
    part.set("has-validation", Config::scalar(source_.has_validation ? "true" : "false"));
    return part;
  }

 private:
  void write_numbers(const std::string& name, const ArrayEntry& entry) {
    constexpr std::size_t kBytesAtOnce = 4U << 20U;
    const std::unique_ptr<Array> array = entry.open();
    const Selection rows = left_out_ > 0 ? kept_ : Selection(entry.shape[0]);
    Scratch scratch;
    array->read(rows[0], {}, scratch.sample);
    const bool holds_bytes = scratch.sample.holds_bytes();
    Hdf5PlainWriter writer(file_, name, holds_bytes ? Type::bytes : Type::floats,
                           with_batch(rows.size(), without_batch(entry.shape)));
    std::vector<std::byte> block;
    for (std::int64_t row = 0, written = 0; row < rows.size(); ++row) {
      array->read(rows[row], {}, scratch.sample);
      if (!holds_bytes) scratch.convert_to_floats();
      if (scratch.sample.holds_bytes() != holds_bytes) {
        throw InputError(fmt::format("{} in {} changes its type at sample {}.",
                                     in_quotes(entry.name), source_.path.string(), row),
                         "Save all of its files with one type.");
      }
      block.insert(block.end(), scratch.sample.memory().begin(), scratch.sample.memory().end());
      if (block.size() < kBytesAtOnce && row + 1 < rows.size()) continue;
      writer.append(block.data(), row + 1 - written);
      written = row + 1;
      block.clear();
      options_.progress("samples", written);
    }
  }

  /// The pages of a mask are its depth where its image has one.
  ReadHint hint_for_masks() const {
    ReadHint hint{.pages = {.stated = options_.images.pages}};
    if (!options_.input_shapes.empty()) hint.pages.wanted = options_.input_shapes[0];
    Sample image;
    source_.arrays.front().open()->read(kept_[0], hint, image);
    hint.pages.wanted.assign(image.shape().size(), kFree);
    return hint;
  }

  void write_images(const std::string& name, const ArrayEntry& entry) {
    const std::unique_ptr<Array> array = entry.open();
    const ReadHint hint = entry.content == Content::masks ? hint_for_masks() : ReadHint{};
    RecordWriter writer(file_, name, kept_.size());
    Sample sample;
    for (std::int64_t row = 0; row < kept_.size(); ++row) {
      const Path path = array->file(kept_[row]);
      // A mask may have been turned to lie on its image, which its file alone does not show.
      options_.progress("samples", row);
      const bool is_image = entry.content == Content::images && !is_numpy_name(path.native());
      if (is_image && !std::filesystem::is_directory(path)) {
        const File image = File::open(path);
        writer.add({path.string(), image.head(image.size()), Record::Encoding::file});
        continue;
      }
      array->read(kept_[row], hint, sample);
      // A DICOM series keeps its place in space as a NIfTI file.
      const std::optional<Affine> grid = is_image ? pose_of(path).grid : std::nullopt;
      writer.add({path.string(), grid ? encode_nifti(sample, *grid) : deflate_sample(sample),
                  grid ? Record::Encoding::file : Record::Encoding::sample});
    }
    writer.finish();
  }

  void write_about_samples() {
    std::vector<std::int64_t> groups, spans, series_starts;
    std::optional<RecordWriter> names, keys;
    if (source_.keys_of) keys.emplace(file_, group_ + "/keys", kept_.size());
    auto next_series = source_.series_starts.begin();
    if (source_.name_of) names.emplace(file_, group_ + "/names", kept_.size());
    for (std::int64_t row = 0; row < kept_.size(); ++row) {
      const std::int64_t index = kept_[row];
      if (!source_.groups.empty()) groups.push_back(source_.groups[index]);
      if (source_.rows_of) {
        spans.insert(spans.end(), {source_.rows_of(index).first, source_.rows_of(index).last});
      }
      if (names) names->add({source_.name_of(index)});
      if (keys) keys->add({join(source_.keys_of(index), {&kPackKeySeparator, 1})});
      if (next_series != source_.series_starts.end() && *next_series <= index) {
        series_starts.push_back(row);
        next_series = std::upper_bound(next_series, source_.series_starts.end(), index);
      }
    }
    if (keys) keys->finish();
    if (names) names->finish();
    const auto write = [&](const char* name, const std::vector<std::int64_t>& numbers,
                           const Shape& shape) {
      if (numbers.empty()) return;
      Hdf5PlainWriter(file_, group_ + name, Type::integers, shape).append(numbers.data(), shape[0]);
    };
    write("/groups", groups, {kept_.size()});
    write("/rows", spans, {kept_.size(), 2});
    write("/series", series_starts, {std::ssize(series_starts)});
    write("/incomplete", source_.incomplete, {std::ssize(source_.incomplete)});
  }

  Hdf5File& file_;
  const Source& source_;
  const SourceOptions& options_;
  std::string group_;
  Selection kept_;
  std::int64_t left_out_ = 0;
};

/// Equal where two purposes lead to the same samples.
std::string identity_of(const Source& source) {
  if (source.arrays.empty() || source.arrays.front().shape[0] < 1) {
    throw InputError(source.path.string() + " holds no samples.",
                     "Check that it is the right data.");
  }
  const ArrayEntry& first = source.arrays.front();
  const std::string name = source.name_of ? source.name_of(0) : "";
  return fmt::format("{} {}", source.path.string(),
                     first.sizes_vary() ? first.open()->file(0).string() : name);
}

Config settings_of(const SourceOptions& options) {
  Config settings = Config::map();
  settings.set("inputs", list_of(options.inputs));
  settings.set("targets", list_of(options.targets));
  settings.set("sample-weights", list_of(options.weights));
  if (!options.split_by.empty()) settings.set("split-by", Config::scalar(options.split_by));
  settings.set("window", Config::scalar(std::to_string(options.window)));
  settings.set("horizon", Config::scalar(std::to_string(options.horizon)));
  if (options.missing_value) settings.set("missing-value", Config::exact(*options.missing_value));
  settings.set("series", list_of(options.table.series));
  settings.set("time", list_of(options.table.time));
  settings.set("one-hot", list_of(options.table.one_hot));
  settings.set("categories", list_of(options.table.categories));
  options.images.write(settings);
  return settings;
}

/// The other parts number their text as the training part does.
void take_categories(const Source& training, SourceOptions& options) {
  for (const ArrayEntry& entry : training.arrays) {
    if (is_among(entry.name, training.inputs)) {
      std::ranges::copy(entry.categories, std::back_inserter(options.categories));
    }
  }
  for (std::size_t k = 0; k < std::min(training.targets.size(), options.label_sets.size()); ++k) {
    const ArrayEntry* entry = training.find(training.targets[k]);
    if (entry && !entry->categories.empty()) options.label_sets[k].names = entry->columns;
  }
}

/// `tested` is what evaluate reads.
std::optional<Source> samples_to_predict(const Path& data, const Source& tested,
                                         SourceOptions options) {
  const auto is_of_table = [](const ArrayEntry& entry) { return !entry.columns.empty(); };
  if (!std::ranges::all_of(tested.arrays, is_of_table)) return std::nullopt;
  options.inputs = columns_of(tested, tested.inputs);
  options.target_count = 0;
  Source source = open_source(data, options);
  if (source.arrays.front().shape == tested.arrays.front().shape) return std::nullopt;
  return source;
}

}  // namespace

PackResult write_pack(const Path& data, SourceOptions options, int threads, const Path& out) {
  Hdf5File file = Hdf5File::create(out);
  Config contents = Config::map();
  contents.set("settings", settings_of(options));
  PackResult result;
  Names packed;
  for (const Purpose purpose : {Purpose::training, Purpose::validation, Purpose::testing}) {
    const std::string& part = kPackParts[static_cast<std::size_t>(purpose)];
    options.purpose = purpose;
    std::optional<Source> source;
    try {
      source = open_source(data, options);
    } catch (const InputError& error) {
      if (purpose == Purpose::training) throw;
      contents.set("no-" + part, Config::scalar(error.what()));
      result.parts.push_back(fmt::format("nothing for {}, as {}", part, error.what()));
      continue;
    }
    const std::string identity = identity_of(*source);
    if (purpose == Purpose::training) take_categories(*source, options);
    if (purpose == Purpose::testing) {
      if (const std::optional<Source> all = samples_to_predict(data, *source, options)) {
        contents.set(kPackPrediction, PartWriter(file, *all, options, kPackPrediction).write());
      }
    }
    if (std::ranges::count(packed, identity) > 0) continue;
    packed.push_back(identity);
    settle_masks(*source, !options.targets_are_values || !options.images.labels.empty());
    PartWriter writer(file, *source, options, part);
    std::ranges::copy(writer.leave_out_bad_samples(threads), std::back_inserter(result.skipped));
    contents.set(part, writer.write());
    result.parts.push_back(fmt::format("{} for {}", counted(writer.samples(), "sample"), part));
  }
  file.write_text("contents", to_yaml(contents));
  file.set_attribute(kPackAttribute, kPackVersion);
  file.close();
  return result;
}

}  // namespace trainer
