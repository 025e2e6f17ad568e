#include "interop/saved_settings.h"

#include <algorithm>
#include <array>
#include <map>

#include "data/description.h"
#include "formats/checkpoint.h"
#include "formats/onnx.h"
#include "formats/safetensors.h"
#include "formats/yaml.h"
#include "interop/weight_files.h"

namespace trainer {
namespace {

std::string carried_text(const Path& file) {
  const auto among = [](const std::map<std::string, std::string>& metadata) {
    const auto found = metadata.find(kSettingsKey);
    return found == metadata.end() ? "" : found->second;
  };
  if (onnx::is_onnx(file)) return among(onnx::read(file).metadata);
  if (std::filesystem::is_regular_file(file) && SafetensorsFile::has_signature(File::open(file))) {
    return among(SafetensorsFile(file).metadata());
  }
  return keras::KerasFile::open(file).value().settings;
}

}  // namespace

Config saved_settings(const Path& file) {
  if (is_checkpoint(file)) return CheckpointFile(file).job();
  const std::string text = carried_text(file);
  return text.empty() ? Config{} : parse_yaml(text, file.string());
}

std::string settings_to_carry(Config settings) {
  // The file is the model, and where its data lay is nobody else's concern.
  constexpr auto kLeftBehind = std::to_array<std::string_view>(
      {"model", "weights", "new-layers", "keras", "saved-optimizer", "data", "validation",
       "cache-dir", "settings-files", "out", "overwrite", "layout", "state-dict"});
  // The same weights make the same file, however their run was launched.
  constexpr auto kOfTheLaunch = std::to_array<std::string_view>({"epochs",
                                                                 "max-steps",
                                                                 "checkpoint-every",
                                                                 "validate-on",
                                                                 "memory-limit",
                                                                 "micro-batch",
                                                                 "recompute",
                                                                 "offload",
                                                                 "small-workspaces",
                                                                 "shares",
                                                                 "device",
                                                                 "gpus",
                                                                 "threads",
                                                                 "tune",
                                                                 "cuda-graph",
                                                                 "collectives",
                                                                 "cudnn-layout",
                                                                 "cache-size",
                                                                 "loader-threads",
                                                                 "stall-timeout",
                                                                 "quiet",
                                                                 "profile",
                                                                 "trace",
                                                                 "shard-optimizer",
                                                                 "gradient-precision"});
  std::erase_if(settings.items, [&](const Config& setting) {
    return setting.is_null() || std::ranges::count(kLeftBehind, setting.key) > 0 ||
           std::ranges::count(kOfTheLaunch, setting.key) > 0;
  });
  return settings.items.empty() ? "" : to_yaml(settings);
}

Config without_built_in_scaling(Config settings) {
  Descriptions descriptions = Descriptions::from_config(settings.find("preprocessing"));
  for (Description& input : descriptions.inputs) {
    for (const float mean : input.mean) input.filling.push_back(mean / input.scale);
    input.scale = 1;
    input.mean = input.deviation = {};
  }
  bool scales_targets = false;
  for (Description& target : descriptions.targets) {
    target.mean = target.deviation = {};
    scales_targets |= target.scale != 1;
  }
  if (const Config* rescale = settings.find("rescale");
      rescale && scales_targets && !settings.find("rescale-targets")) {
    settings.set("rescale-targets", Config(*rescale));
  }
  if (settings.find("preprocessing")) settings.set("preprocessing", descriptions.to_config());
  for (const char* key : {"rescale", "standardize", "mean", "deviation", "with-preprocessing"}) {
    settings.set(key, {});
  }
  return settings;
}

}  // namespace trainer
