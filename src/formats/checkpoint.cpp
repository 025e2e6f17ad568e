#include "formats/checkpoint.h"

#include <fmt/format.h>

#include "base/error.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

constexpr const char* kVersionAttribute = "trainer_checkpoint_version";
/// A checkpoint is seldom read, and should not push the data out of the page cache.
constexpr std::size_t kMostCachedBytes = 16 << 20;

[[noreturn]] void refuse_other_file(const Path& path) {
  throw InputError(path.string() + " is not a checkpoint of trainer's, nor a file from Keras.",
                   "Give a run's best.h5 or last.h5, or what Keras has saved as .keras or .h5.");
}

Hdf5File open_hdf5(const Path& path) {
  if (!Hdf5File::has_signature(File::open(path))) refuse_other_file(path);
  return Hdf5File::open(path);
}

}  // namespace

void write_checkpoint(const Path& path, const CheckpointContents& contents, const Path& previous,
                      const std::function<void()>& progress) {
  Replacement replacement(path);
  Hdf5File file = Hdf5File::create(replacement.draft());
  file.set_attribute(kVersionAttribute, kCheckpointVersion);
  file.write_text("job", to_yaml(contents.job));
  file.write_text("progress", to_yaml(contents.progress));
  file.write_text("history", contents.history);
  if (!contents.trained_on.empty()) file.write_text("trained_on", contents.trained_on);
  std::size_t cached_bytes = 0;
  for (const CheckpointContents::Array& array : contents.arrays) {
    file.create_array(array.name, array.shape).write_whole(array.fetch);
    cached_bytes += element_count(array.shape) * sizeof(float);
    if (cached_bytes > kMostCachedBytes) {
      File::append_to(replacement.draft()).evict();
      cached_bytes = 0;
    }
    progress();
  }
  file.close();
  if (std::error_code failed; !previous.empty() && std::filesystem::exists(path, failed)) {
    // Only a checkpoint that is safe on disk may push out an older one. With a second name for the
    // old file, there is no moment without one at `path`.
    File::append_to(replacement.draft()).sync();
    std::filesystem::remove(previous);
    std::filesystem::create_hard_link(path, previous, failed);
    if (failed) std::filesystem::rename(path, previous);
  }
  replacement.commit();
}

CheckpointFile::CheckpointFile(const Path& path) : path_(path), file_(open_hdf5(path)) {
  const std::optional<std::int64_t> version = file_.attribute(kVersionAttribute);
  if (!version) refuse_other_file(path);
  if (*version > kCheckpointVersion) {
    throw NewerCheckpoint(
        fmt::format("{} has format version {}, but this trainer reads up to version {}.",
                    path.string(), *version, kCheckpointVersion),
        "Use the newer trainer that wrote it.");
  }
}

void CheckpointFile::verify() const {
  for (const char* text : {"job", "progress", "history"}) file_.read_text(text);
  for (const std::string& name : file_.array_names()) {
    read(name, shape_of(name).value(), [](std::int64_t, std::span<float>) {});
  }
}

Config CheckpointFile::job() const { return parse_yaml(file_.read_text("job"), path_.string()); }

Config CheckpointFile::progress() const {
  return parse_yaml(file_.read_text("progress"), path_.string());
}

std::string CheckpointFile::history() const { return file_.read_text("history"); }

std::string CheckpointFile::trained_on() const { return file_.read_text("trained_on"); }

std::optional<Shape> CheckpointFile::shape_of(const std::string& name) const {
  const std::optional<Hdf5Array> array = file_.find_array(name);
  return array ? std::optional(array->shape()) : std::nullopt;
}

void CheckpointFile::read(const std::string& name, const Shape& shape, float* values) const {
  array_at(name, shape).read(0, shape[0], values);
}

void CheckpointFile::read(const std::string& name, const Shape& shape,
                          const std::function<void(std::int64_t, std::span<float>)>& take) const {
  constexpr std::int64_t kValuesAtOnce = 1 << 21;
  const Hdf5Array array = array_at(name, shape);
  const std::int64_t width = std::max<std::int64_t>(element_count(without_batch(shape)), 1);
  const std::int64_t most = std::max<std::int64_t>(kValuesAtOnce / width, 1);
  std::vector<float> values;
  for (std::int64_t row = 0; row < shape[0]; row += most) {
    const std::int64_t rows = std::min(most, shape[0] - row);
    values.resize(rows * width);
    array.read(row, rows, values.data());
    take(row * width, values);
  }
}

Hdf5Array CheckpointFile::array_at(const std::string& name, const Shape& shape) const {
  std::optional<Hdf5Array> array = file_.find_array(name);
  if (!array || array->shape() != shape) {
    throw InputError(
        fmt::format("the model needs {} of shape {}, but {} has {}.", in_quotes(name),
                    to_string(shape), path_.string(),
                    array ? "the shape " + to_string(array->shape()) : "none that can be read"),
        "Use a whole checkpoint of this model, with the same layer names.");
  }
  return *std::move(array);
}

}  // namespace trainer
