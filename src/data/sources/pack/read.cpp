#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/config_lists.h"
#include "data/sources/arrays/hdf5_array.h"
#include "data/sources/derived_arrays.h"
#include "data/sources/digest.h"
#include "data/sources/names.h"
#include "data/sources/pack/pack.h"
#include "data/sources/pack/records.h"
#include "data/sources/pack/sample_record.h"
#include "formats/images/image.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

class PackedImages : public Array {
 public:
  PackedImages(const Path& path, std::shared_ptr<const RecordReader> records)
      : path_(path), records_(std::move(records)), stamp_(file_stamp(path)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    const Record record = records_->read(index);
    if (record.encoding == Record::Encoding::file) {
      decode_image(record.contents, record.name,
                   {hint.least_size, hint.channels, false, hint.pages}, sample);
    } else if (!inflate_sample(record.contents, sample)) {
      refuse_damaged_pack(path_, in_quotes(record.name));
    }
  }
  std::uint64_t decoding_bytes(std::int64_t /*index*/, std::uint64_t decoded) const override {
    return 2 * decoded;
  }
  Path file(std::int64_t index) const override { return records_->name(index); }
  std::optional<Pose> pose(std::int64_t index) const override {
    const Record record = records_->read(index);
    if (record.encoding != Record::Encoding::file) return std::nullopt;
    return pose_of(std::string_view(record.contents));
  }
  std::optional<std::uint64_t> stamp(std::int64_t /*index*/) const override { return stamp_; }
  std::optional<std::uint64_t> digest(std::int64_t index) const override {
    return digest_of_contents(records_->read(index).contents);
  }

 private:
  Path path_;
  std::shared_ptr<const RecordReader> records_;
  std::optional<std::uint64_t> stamp_;
};

ArrayEntry entry_of(const Hdf5File& file, const std::string& name, const Config& about,
                    const SourceOptions& options) {
  ArrayEntry entry{.name = about.at("name").string(),
                   .content = static_cast<Content>(about.at("content").choice(kPackContents)),
                   .classes = texts_of(about, "classes"),
                   .columns = texts_of(about, "columns"),
                   .categories = categories_from_config(about.find("categories"))};
  const Path& path = file.path();
  if (entry.sizes_vary()) {
    const auto records = std::make_shared<const RecordReader>(file, name);
    entry.shape = {records->count()};
    entry.open = [=] { return std::make_unique<PackedImages>(path, records); };
    return entry;
  }
  const std::optional<Hdf5Array> array = file.find_array(name);
  if (!array) refuse_damaged_pack(path, in_quotes(name));
  entry.shape = array->shape();
  entry.open = [=, watched = std::make_shared<const DataFile>(path)] {
    return open_hdf5_array(watched, name, 0, options);
  };
  return entry;
}

/// A source that interprets these did so when it was packed. Any other would now be ignored.
void require_same_settings(const Config& packed, const Source& source,
                           const SourceOptions& options) {
  const auto require = [&](bool is_same, const char* flag) {
    if (is_same) return;
    throw InputError(fmt::format("{} was packed with another --{}.", source.path.string(), flag),
                     "Leave that setting out, or pack the data again with it.");
  };
  if (options.window > 0) {
    require(options.window == packed.at("window").integer(0), "window");
    require(options.horizon == packed.at("horizon").integer(0), "horizon");
  }
  for (const ArrayEntry& entry : source.arrays) {
    for (const Categories& wanted : options.categories) {
      require(!is_among(entry.name, source.inputs) || !is_among(wanted.column, entry.columns) ||
                  categories_of(wanted.column, entry.categories) != nullptr,
              "categories");
    }
  }
  const Alignment alignment = options.images.alignment, as_packed = source.images.alignment;
  require(alignment == as_packed || alignment == Alignment::unstated ||
              as_packed == Alignment::unstated,
          "alignment");
  if (options.purpose != Purpose::training) return;
  const auto are_alike = [](const Names& one, const Names& other) {
    return lower_case(join(one)) == lower_case(join(other));
  };
  const TableSettings& table = options.table;
  for (const auto& [key, given] : {std::pair{"series", &table.series},
                                   {"time", &table.time},
                                   {"one-hot", &table.one_hot},
                                   {"categories", &table.categories}}) {
    require(given->empty() || are_alike(*given, texts_of(packed, key)), key);
  }
  const auto agrees = [&](const Names& given, const char* key, const Names& chosen) {
    require(given.empty() || chosen.empty() || given == chosen ||
                are_alike(given, texts_of(packed, key)) ||
                are_alike(given, columns_of(source, chosen)),
            key);
  };
  agrees(options.inputs, "inputs", source.inputs);
  agrees(options.targets, "targets", source.targets);
  agrees(options.weights, "sample-weights", source.weights);
  const Config* missing = packed.find("missing-value");
  require(!options.missing_value || (missing && missing->stored_number() == options.missing_value),
          "missing-value");
}

/// The model may have been trained on other data, with more categories or labels.
void number_as_the_model(Source& source, const SourceOptions& options) {
  for (ArrayEntry& entry : source.arrays) {
    if (entry.categories.empty()) continue;
    const std::size_t k = std::ranges::find(source.targets, entry.name) - source.targets.begin();
    if (k == source.targets.size()) {
      entry = with_categories(entry, options.categories, source.path);
    } else if (k < options.label_sets.size() && !options.label_sets[k].names.empty()) {
      Categories wanted = entry.categories[0];
      wanted.values = options.label_sets[k].names;
      entry = with_categories(entry, {wanted}, source.path);
    }
  }
}

void read_about_samples(const Hdf5File& file, const std::string& part, bool wants_groups,
                        Source& source) {
  const std::int64_t count = source.arrays.front().shape[0];
  const auto plain = std::make_shared<const DataFile>(file.path());
  if (wants_groups && file.find_array(part + "/groups")) {
    const std::uint64_t offset = offset_of_integers(file, part + "/groups", {count});
    std::vector<std::int64_t> groups(count);
    plain->read_at(offset, groups.data(), groups.size() * sizeof(std::int64_t));
    source.groups.assign(groups.begin(), groups.end());
  }
  if (file.find_array(part + "/rows")) {
    source.rows_of =
        [plain, offset = offset_of_integers(file, part + "/rows", {count, 2})](std::int64_t index) {
          RowSpan span;
          plain->read_at(offset + index * sizeof span, &span, sizeof span);
          return span;
        };
  }
  const auto integers = [&](const std::string& name) {
    const std::optional<Hdf5Array> array = file.find_array(part + name);
    const std::int64_t size = array ? std::min(element_count(array->shape()), count) : 0;
    std::vector<std::int64_t> numbers(size);
    if (size == 0) return numbers;
    plain->read_at(offset_of_integers(file, part + name, {size}), numbers.data(),
                   numbers.size() * sizeof(std::int64_t));
    return numbers;
  };
  source.series_starts = integers("/series");
  source.incomplete = integers("/incomplete");
  if (!source.key_names.empty()) {
    source.keys_of = [keys = std::make_shared<const RecordReader>(file, part + "/keys"),
                      width = source.key_names.size()](std::int64_t index) {
      Names cells = split(keys->name(index), kPackKeySeparator);
      cells.resize(width);
      return cells;
    };
  }
  if (file.find_array(part + "/names/index")) {
    source.name_of = std::bind_front(&RecordReader::name,
                                     std::make_shared<const RecordReader>(file, part + "/names"));
  }
}

}  // namespace

bool is_pack(const Path& path) {
  return Hdf5File::has_signature(File::open(path)) &&
         Hdf5File::open(path).attribute(kPackAttribute);
}

Source open_pack(const Path& path, const SourceOptions& options) {
  const Hdf5File file = Hdf5File::open(path);
  if (const std::int64_t version = file.attribute(kPackAttribute).value(); version > kPackVersion) {
    throw InputError(fmt::format("{} is a pack of version {}, and this program reads up to {}.",
                                 path.string(), version, kPackVersion),
                     "Use a newer trainer, or pack the data again with this one.");
  }
  const Config contents = parse_yaml(file.read_text("contents"), path.string());
  // Validating on the training part would look like success.
  if (const Config* why =
          contents.find("no-" + kPackParts[static_cast<std::size_t>(options.purpose)])) {
    throw InputError(fmt::format("{} lacks that part: {}", path.string(), why->text),
                     "Give other data, or use --validation-split.");
  }
  const auto has = [&](Purpose purpose) {
    return contents.find(kPackParts[static_cast<std::size_t>(purpose)]) != nullptr;
  };
  std::string part = kPackParts[static_cast<std::size_t>(
      part_for(options.purpose, has).value_or(Purpose::training))];
  if (options.target_count == 0 && contents.find(kPackPrediction)) part = kPackPrediction;
  const Config& about = contents.at(part);
  Source source{.path = path,
                .others = texts_of(about, "others"),
                .inputs = texts_of(about, "inputs"),
                .targets = texts_of(about, "targets"),
                .weights = texts_of(about, "weights"),
                .has_validation = about.at("has-validation").boolean(),
                .remarks = texts_of(about, "remarks")};
  for (const Config& array : about.at("arrays").items) {
    source.arrays.push_back(
        entry_of(file, fmt::format("{}/{}", part, source.arrays.size()), array, options));
  }
  if (source.arrays.empty()) refuse_damaged_pack(path, in_quotes(part));
  const Config& packed = contents.at("settings");
  source.images = ImageSettings::parse(packed);
  require_same_settings(packed, source, options);
  number_as_the_model(source, options);
  source.key_names = texts_of(about, "keys");
  const Config* split_by = packed.find("split-by");
  read_about_samples(file, part, split_by && split_by->text == options.split_by, source);
  return source;
}

}  // namespace trainer
