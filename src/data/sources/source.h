#pragma once

// What every kind of data looks like to the rest of the program: named arrays of equal length,
// whose samples are read one at a time. A source finds and decodes. Choosing among its arrays,
// splitting, resizing, caching and transforming happen once, for all sources, in ArrayDataset.

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/sample.h"
#include "base/text.h"
#include "data/categories.h"
#include "data/patch.h"
#include "data/sources/image_settings.h"
#include "formats/images/pose.h"

namespace trainer {

class CopyFile;
class ScriptLoader;
struct MaskStyle;

/// What the reader will make of an image, so that its decoder can save work.
struct ReadHint {
  Shape least_size;  ///< It may be decoded as small as this (height, width). Empty for all of it.
  int channels = 0;  ///< Grey and colour are converted to 1, 3 or 4 channels. Zero for the file's.
  PageUse pages;
  const MaskStyle* mask_style = nullptr;
};

/// Samples on disk. Nothing is read until it is asked for, and many threads may ask at once.
class Array {
 public:
  virtual ~Array() = default;

  /// A sample that cannot be read throws an InputError that names its file.
  virtual void read(std::int64_t index, const ReadHint& hint, Sample& sample) const = 0;
  /// For a look ahead, which passes over such a sample. It is named, or skipped, when its turn
  /// comes.
  bool try_read(std::int64_t index, const ReadHint& hint, Sample& sample) const;
  /// A part of a sample, or false where that costs as much as all of it.
  virtual bool read_patch(std::int64_t /*index*/, const Patch&, Sample&) const { return false; }
  /// The most memory that reading takes, for a sample that then has `decoded` bytes.
  virtual std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const;
  /// Consecutive samples of one shape, for scans of labels. Worth overriding where it is faster.
  virtual void read_floats(std::int64_t first, std::int64_t count, float* values) const;
  /// The file that holds this sample and nothing else, if there is one. It names the sample in
  /// messages and predictions.
  virtual Path file(std::int64_t /*index*/) const { return {}; }
  /// The same, for a sample that is joined from several.
  virtual std::vector<Path> files(std::int64_t index) const { return {file(index)}; }
  /// Equal stamps promise equal samples. Images that have one are cached once they are decoded.
  /// By default it is that of `file`.
  virtual std::optional<std::uint64_t> stamp(std::int64_t index) const;
  /// What the header of its file says. Nothing if it has none, or lies on its image already.
  virtual std::optional<Pose> pose(std::int64_t index) const;
  /// Those refusals of `read` that need no more than the files' headers.
  virtual void check_headers(std::int64_t /*index*/) const {}
  /// Equal for copies of a sample's file, wherever they lie. By default it is that of `file`.
  virtual std::optional<std::uint64_t> digest(std::int64_t index) const;
};

/// Made of a file's path, size and times, and for a series of its slices' too. Nothing if there is
/// no such file.
std::optional<std::uint64_t> file_stamp(const Path& path);
/// Of what is made of two parts. Nothing unless both have one.
std::optional<std::uint64_t> joint_stamp(std::optional<std::uint64_t> one,
                                         std::optional<std::uint64_t> other);

enum class Content {
  numbers,  ///< Of one shape, which the model must take as it is.
  labels,   ///< One class number a sample, which counts through `classes`.
  images,   ///< Or volumes, of any size, always with an axis of channels. Resized smoothly.
  masks,    ///< Like images, but their values are classes, as stored. Resized by nearest value.
};

struct ArrayEntry {
  std::string name;
  Shape shape;  ///< The number of samples, and for Content::numbers then the shape of each.
  std::function<std::unique_ptr<Array>()> open;
  Content content = Content::numbers;
  Names classes;  ///< Of labels.
  Names columns;  ///< A table's columns or tags, as they are stacked along the last axis.
  std::vector<Categories> categories;  ///< Of the columns that hold text.
  MaskLabels labels;        ///< By which its values have become the numbers of `classes`.
  std::string reading;      ///< All else that decides how its files are read, for the cache.
  bool marks_gaps = false;  ///< It has made NaN of the job's --missing-value already.

  bool sizes_vary() const { return content == Content::images || content == Content::masks; }
};

/// Rows `first` to `last` of a source's tables, counted through all of its files.
struct RowSpan {
  std::int64_t first = 0, last = 0;
};

/// The arrays that a --data path offers.
struct Source {
  Path path;  ///< The file that was chosen, where a folder was given.
  std::vector<ArrayEntry> arrays;
  Names others;  ///< Whatever else has a name there, such as text or a broken link.

  /// The arrays to use, from a source that has interpreted --inputs, --targets or --sample-weights
  /// itself, as a table does. Each list that is empty leaves the choice to `choose_arrays`.
  Names inputs, targets, weights;
  /// For --split-by: a number for each sample, equal within a group. Where it stays empty, the
  /// array of that name gives the groups.
  std::vector<std::int32_t> groups;
  /// Set for windows, whose spans must rise with the index. They are split by time, and those
  /// that reach across the split are left out.
  std::function<RowSpan(std::int64_t index)> rows_of;
  /// With `rows_of`: the first sample of each series but the first. Each has its own end held out.
  std::vector<std::int64_t> series_starts;
  /// Names samples that have no file of their own, such as "table.csv:17". Optional.
  std::function<std::string(std::int64_t index)> name_of;
  /// Columns that say what a prediction is for, such as a forecast's series and date. Optional.
  Names key_names;
  std::function<Names(std::int64_t index)> keys_of;  ///< A cell for each of `key_names`.
  /// For prediction only: the samples that lack a value, in rising order. They keep their places,
  /// so that every row gets its own result, and are never read.
  std::vector<std::int64_t> incomplete;
  /// The path also holds validation data, which opening it for Purpose::validation gives.
  bool has_validation = false;

  Names remarks;  ///< Whole sentences for the summary, such as how many cells were missing.
  Names skipped;  ///< Under --skip-bad-samples, the cause for each sample that the scan left out.

  ImageSettings images;  ///< The job's, and else those that it was packed with.

  bool is_from_script = false;  ///< Its author has chosen the samples for training and validation.
  /// With one, the arrays hold its first batch, and an epoch's samples have the indices after that.
  std::shared_ptr<ScriptLoader> loader;

  const ArrayEntry* find(std::string_view name) const;
  /// The same, or else the only array with that name in another letter case.
  const ArrayEntry* find_in_any_case(std::string_view name) const;
};

/// The columns of a table that these of its arrays were made of.
Names columns_of(const Source& source, const Names& arrays);

/// Decides which part of a data set with named splits is meant. Validation falls back on the test
/// part, and testing on the validation part.
enum class Purpose { training, validation, testing };

/// What a job says about a table's columns.
struct TableSettings {
  Names series, time;  ///< "none" says that no column is meant.
  std::string time_format;
  Names categories, one_hot;
};

/// The labels of an output that answers yes or no for each.
struct LabelSet {
  std::int64_t count = 0;  ///< Zero for any other output.
  Names names;             ///< Once the model has been trained.
};

/// What the masks of one image are to the model.
enum class MaskUse { classes, overlapping_labels, objects };

struct SourceOptions {
  Purpose purpose = Purpose::training;
  Path cache_folder;  ///< Empty for the default, in the host's temporary folder.
  std::uint64_t cache_bytes = UINT64_MAX;
  std::shared_ptr<CopyFile> copies;  ///< Set where many files share one in the cache.

  /// What the model takes, with negative sizes where they are free. Empty for `trainer pack`.
  std::vector<Shape> input_shapes;
  std::size_t target_count = 1;     ///< Zero for prediction.
  bool targets_are_values = false;  ///< A regression: a folder of targets holds images, not masks.

  Names inputs, targets, weights;  ///< As the user named them, or else the checkpoint.
  Names classes;                   ///< The model's. If there are any, labels count through these.
  std::string split_by;
  std::int64_t window = 0;  ///< Zero for single rows.
  std::int64_t horizon = 1;
  std::optional<double> missing_value;
  bool skip_bad_samples = false;
  ImageSettings images;

  /// Whether a file or a sub-folder is trainer's own, and no data: see own_results.h.
  std::function<bool(const std::filesystem::directory_entry&)> is_result = [](const auto&) {
    return false;
  };
  /// To be called often during a long scan, with a plural such as "files" and how many are done.
  std::function<void(std::string_view things, std::int64_t done)> progress = [](auto, auto) {};

  TableSettings table;
  std::vector<Categories> categories;  ///< The model's, for all of its inputs.
  std::vector<LabelSet> label_sets;    ///< For each target.

  /// Then a folder of DICOM slices is one sample.
  bool takes_volumes() const {
    return std::ranges::any_of(input_shapes, [](const Shape& shape) { return shape.size() == 4; });
  }

  std::vector<Shape> target_shapes;  ///< Of the model's outputs, where it has targets.
  MaskUse mask_use = MaskUse::classes;
  /// The names were given for this very data. Else they are the training data's, and are adapted.
  bool insists_on_inputs = false, insists_on_targets = false;
};

/// Recognises a file by its content. Every rank must get the same samples in the same order.
Source open_source(const Path& path, const SourceOptions& options);

}  // namespace trainer
