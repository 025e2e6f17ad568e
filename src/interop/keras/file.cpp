#include "interop/keras/file.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "formats/zip.h"
#include "interop/keras/json.h"

namespace trainer::keras {
namespace {

namespace fs = std::filesystem;
using enum KerasFile::Container;

constexpr const char* kConfig = "config.json";
constexpr const char* kMetadata = "metadata.json";
constexpr const char* kWeights = "model.weights.h5";

bool has_key(const Config& tree, std::string_view key) {
  return holds(tree, [&](const Config& value) { return value.key == key; });
}

/// Keras 3's to_json, and get_config of any version, leave the version out.
Version evident_version(const Config& model) {
  if (has_key(model, "W_regularizer")) return Version::parse("1");
  if (has_key(model, "batch_input_shape") || !has_key(model, "module")) return Version::parse("2");
  Version version;
  version.earliest = "3.0";
  if (holds(model, [](const Config& value) { return value.text.ends_with("DTypePolicy"); })) {
    version.earliest = "3.4";
  }
  using FirstSaved = std::pair<const char*, const char*>;
  for (const auto& [key, since] :
       {FirstSaved{"ragged", "3.9"}, {"optional", "3.13"}, {"renorm", "3.14"}}) {
    if (has_key(model, key)) version.earliest = since;
  }
  return version;
}

/// TensorFlow 1.13 to 2.1 all call their Keras 2.2.4-tf. Only TensorFlow 1's initializers have a
/// type, and its inputs say whether they are ragged from 1.15 on.
Version within_tensorflow(const Version& stated, const Config& model) {
  const auto is_typed_initializer = [](const Config& value) {
    return value.key.ends_with("_initializer") && has_key(value, "dtype");
  };
  if (stated.text != "2.2.4-tf" || !holds(model, is_typed_initializer)) return stated;
  const bool has_input = has_key(model, "sparse");
  Version version =
      Version::parse(has_input && !has_key(model, "ragged") ? "2.2.4-tf1.14" : "2.2.4-tf1.15");
  if (!has_input) version.earliest = "2.2.4-tf1.14";
  return version;
}

KerasFile with_model(KerasFile file, std::string_view text, std::string version) {
  file.model = parse_json(text, file.path.string());
  // json.dump(model.to_json(), file) writes the JSON as one string.
  if (file.model.is_scalar()) file.model = parse_json(file.model.text, file.path.string());
  entry_of(file.model, "class_name", Config::Kind::scalar);
  if (version.empty()) version = text_of(file.model, "keras_version");
  file.version = within_tensorflow(Version::parse(version), file.model);
  if (file.version.major == 0) file.version = evident_version(file.model);
  if (file.version.major < 2 || file.version.major > 3) {
    throw InputError(
        fmt::format("{} was saved by Keras {}, and trainer reads the files of Keras 2 and 3.",
                    file.path.string(), file.version.text),
        "Load it in Keras 2.2, which converts Keras 1's layers and weights, and save it again.");
  }
  if (const Config* compiled = file.model.find("compile_config")) file.training = *compiled;
  return file;
}

[[noreturn]] void refuse_saved_model(const Path& path) {
  throw InputError(
      path.string() + " is a TensorFlow SavedModel, which holds a program rather than layers.",
      "In TensorFlow 2.15 or earlier, run tf.keras.models.load_model(FOLDER).save('model.h5'), "
      "and pass that file.");
}

KerasFile with_metadata(KerasFile file, std::string_view config, std::string_view text) {
  const Config metadata = parse_json(text, file.path.string());
  file.settings = text_of(metadata, KerasFile::kSettingsKey);
  return with_model(std::move(file), config, text_of(metadata, "keras_version"));
}

std::optional<KerasFile> open_folder(const Path& path) {
  if (fs::exists(path / "saved_model.pb") || fs::exists(path / "saved_model.pbtxt")) {
    refuse_saved_model(path);
  }
  if (!fs::exists(path / kConfig) || !fs::exists(path / kMetadata)) return std::nullopt;
  const auto read = [&](const char* name) {
    return File::open(path / name).head(kMaxJsonBytes + 1);
  };
  return with_metadata({path, folder}, read(kConfig), read(kMetadata));
}

KerasFile open_archive(const Path& path) {
  const ZipArchive zip(path);
  for (const ZipArchive::Entry& entry : zip.entries()) {
    if (entry.name.ends_with("saved_model.pb")) refuse_saved_model(path);
    if (!entry.name.ends_with("/data.pkl")) continue;
    throw InputError(
        path.string() + " is from torch.save. It holds a pickle, which trainer never runs.",
        "Export the model with torch.onnx.export: see docs/onnx.md. Save a ResNet's "
        "weights with safetensors.torch.save_file.");
  }
  if (!zip.find(kConfig)) {
    throw InputError(path.string() + " is a ZIP archive, but not a Keras model: it has no " +
                         kConfig + " at its top.",
                     "Give a .keras, .h5 or .json file from Keras, or a checkpoint.");
  }
  return with_metadata({path, archive}, zip.read(kConfig, kMaxJsonBytes),
                       zip.find(kMetadata) ? zip.read(kMetadata, kMaxJsonBytes) : "{}");
}

std::optional<KerasFile> open_hdf5(const Path& path) {
  const Hdf5Tree tree = Hdf5Tree::open(path);
  const auto attribute = [&](const char* name) { return join(tree.texts("/", name), ""); };
  const std::string config = attribute("model_config");
  if (!config.empty()) {
    KerasFile file = with_model({path, hdf5}, config, attribute("keras_version"));
    file.settings = attribute(KerasFile::kSettingsKey);
    const std::string training = attribute("training_config");
    if (!training.empty()) file.training = parse_json(training, path.string());
    return file;
  }
  const bool has_weights = !attribute("layer_names").empty() ||
                           !attribute("layer_names0").empty() || tree.has("model_weights") ||
                           tree.has("vars") || tree.has("layers");
  return has_weights ? std::optional(KerasFile{path, hdf5}) : std::nullopt;
}

std::optional<KerasFile> open_text(const File& file) {
  constexpr std::size_t kGlance = 16;
  const std::string start = file.head(kGlance);
  if (start.starts_with("\x08\x01\x12")) refuse_saved_model(file.path());
  const std::size_t first = start.find_first_not_of("\xef\xbb\xbf \t\r\n");
  if (first != std::string::npos && start[first] != '{' && start[first] != '"') return std::nullopt;
  const std::string text = file.head(kMaxJsonBytes + 1);
  // Without that word, it may be trainer's own list of layers: JSON is YAML too.
  if (text.find("\"class_name") == std::string::npos) return std::nullopt;
  return with_model({file.path(), json}, text, "");
}

}  // namespace

std::optional<KerasFile> KerasFile::open(const Path& path) {
  if (std::error_code missing; fs::is_directory(path, missing)) return open_folder(path);
  const File file = File::open(path);
  // First, because an archive may hold an HDF5 file just where one is looked for.
  if (ZipArchive::has_signature(file)) return open_archive(path);
  return Hdf5File::has_signature(file) ? open_hdf5(path) : open_text(file);
}

Hdf5Tree KerasFile::open_weights() const {
  if (container == json) {
    throw InputError(path.string() + " holds a model's layers, without weights.",
                     "Pass it as --model, and what model.save_weights wrote as --weights.");
  }
  if (container == archive) {
    return Hdf5Tree::open_image(ZipArchive(path).read(kWeights, kMaxArchivedBytes), path);
  }
  return Hdf5Tree::open(container == folder ? path / kWeights : path);
}

}  // namespace trainer::keras
