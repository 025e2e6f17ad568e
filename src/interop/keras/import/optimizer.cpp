#include "interop/keras/import/optimizer.h"

#include <algorithm>

#include "interop/keras/import/layer.h"
#include "interop/keras/json.h"
#include "interop/keras/versions.h"

namespace trainer::keras {
namespace {

/// Those of Keras 2.10 and before. Later releases still have them, as keras.optimizers.legacy, so
/// it is their arguments that tell.
void adapt_old_optimizer(const std::string& name, Config& arguments) {
  const auto is_zero = [&](const char* key) {
    return parse_number(text_of(arguments, key)).value_or(0) == 0;
  };
  rename_key(arguments, "lr", "learning_rate");
  // Nadam's decay is that of its momentum.
  if (name == "Nadam") rename_key(arguments, "decay", "schedule_decay");
  if (is_zero("decay")) erase_keys(arguments, {"decay"});
  if (name == "Adagrad" || (name == "RMSprop" && is_zero("momentum"))) {
    arguments.set("legacy", Config::scalar("true"));
  }
  if (name == "Adagrad" && !arguments.find("initial_accumulator_value")) {
    arguments.set("initial_accumulator_value", Config::scalar("0"));
  }
}

}  // namespace

Config translate_optimizer(const Config& saved, const Version& version) {
  if (!saved.find("class_name")) return saved;
  // Loss scaling is a matter of --precision.
  if (const Config* inner = entry_of(saved, "config", Config::Kind::map).find("inner_optimizer")) {
    return translate_optimizer(*inner, version);
  }
  std::string name = class_of(saved);
  if (name.starts_with("Custom>")) name.erase(0, name.find('>') + 1);  // TensorFlow 2.11's own.
  Config arguments = translate_arguments(saved, Saved::optimizer);
  if (arguments.find("decay") || arguments.find("lr") || arguments.find("schedule_decay")) {
    adapt_old_optimizer(name, arguments);
  }
  if (has(version, Behaviour::clipnorm_is_global)) {
    rename_key(arguments, "clipnorm", "global_clipnorm");
  }
  if (!arguments.find("use_ema")) {
    erase_keys(arguments, {"ema_momentum", "ema_overwrite_frequency"});
  }
  return config_of(name, arguments, saved.origin);
}

}  // namespace trainer::keras
