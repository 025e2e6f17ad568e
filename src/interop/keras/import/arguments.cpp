#include "interop/keras/import/arguments.h"

#include <algorithm>
#include <map>

#include "interop/keras/json.h"

namespace trainer::keras {
namespace {

/// Defaults that all versions share, and switches that are off. A job file reads better without.
bool has_neutral_value(const Config& argument) {
  static const std::map<std::string, std::string> kNeutral{
      {"trainable", "true"},
      {"use_bias", "true"},
      {"groups", "1"},
      {"dilation_rate", "1"},
      {"data_format", "channels_last"},
      {"kernel_initializer", "GlorotUniform"},
      {"bias_initializer", "Zeros"},
      {"beta_initializer", "Zeros"},
      {"gamma_initializer", "Ones"},
      {"moving_mean_initializer", "Zeros"},
      {"moving_variance_initializer", "Ones"},
      {"dtype", "float32"},
      {"go_backwards", "false"},
      {"return_state", "false"},
      {"zero_output_for_mask", "false"},
      {"stateful", "false"},
      {"time_major", "false"},
      {"renorm", "false"},
      {"use_gate", "false"},
      {"rms_scaling", "false"},
      {"invert", "false"},
      {"sparse", "false"},
      {"ragged", "false"},
      {"optional", "false"},
      {"reduction", "auto"},
      {"amsgrad", "false"},
      {"nesterov", "false"},
      {"centered", "false"},
      {"use_ema", "false"},
  };
  const auto neutral = kNeutral.find(argument.key);
  return neutral != kNeutral.end() &&
         std::ranges::all_of(argument.elements(),
                             [&](const Config& value) { return value.text == neutral->second; });
}

/// For most keys, None is the default or switches an option off.
void spell_out_none(Config& argument, const std::string& type) {
  const bool is_default = argument.key == "axis" && (type == "Dice" || type == "Tversky");
  if (argument.key == "axis" && type == "Normalization") {
    argument.kind = Config::Kind::list;
  } else if (argument.key.ends_with("activation")) {
    argument.kind = Config::Kind::scalar;
    argument.text = "linear";
  } else if (!is_default &&
             is_among(argument.key, {"axis", "mask_value", "merge_mode", "reduction"})) {
    argument.kind = Config::Kind::scalar;
    argument.text = "none";
  }
}

}  // namespace

bool is_harmless(Saved kind, const std::string& key) {
  static const std::map<Saved, Names> kHarmless{
      // They say how Keras builds or runs the layer, or belong to a switch that is refused when on.
      // All draws follow the job's seed.
      {Saved::layer,
       {"name", "batch_input_shape", "batch_shape", "input_shape", "input_length", "input_dtype",
        "seed", "autocast", "unroll", "use_cudnn", "implementation", "synchronized", "fused",
        "renorm_momentum", "renorm_clipping"}},
      // The data's own type and storage decide.
      {Saved::input, {"name", "dtype", "sparse", "optional", "trainable"}},
      {Saved::model, {"name", "dtype", "build_input_shape"}},
      // Sums are at least as exact as any that Keras could be asked for.
      {Saved::measure, {"dtype"}},
      // Loss scaling is a matter of --precision.
      {Saved::optimizer, {"name", "jit_compile", "is_legacy_optimizer", "loss_scale_factor"}},
      // The shape of the sample weights tells their mode.
      {Saved::compilation,
       {"run_eagerly", "steps_per_execution", "jit_compile", "auto_scale_loss",
        "pss_evaluation_shards", "sample_weight_mode"}},
      {Saved::other, {"name", "seed", "dtype", "input_axes", "output_axes"}},
  };
  return is_among(key, kHarmless.at(kind));
}

void keep_what_counts(Config& arguments, Saved kind, const std::string& type) {
  for (Config& argument : arguments.items) {
    if (argument.is_null()) spell_out_none(argument, type);
  }
  std::erase_if(arguments.items, [&](const Config& argument) {
    if (argument.is_null() || is_harmless(kind, argument.key)) return true;
    return has_neutral_value(argument) &&
           !(type == "GroupNormalization" && argument.key == "groups");
  });
}

Config other_arguments(const Config& config, Saved kind, const Names& handled) {
  Config others = Config::map();
  if (!config.is_map()) return others;
  for (const Config& argument : config.items) {
    if (!is_among(argument.key, handled)) others.items.push_back(argument);
  }
  keep_what_counts(others, kind, "");
  return others;
}

}  // namespace trainer::keras
