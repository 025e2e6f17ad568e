#include "cli/data_reader.h"

#include "cli/setting_values.h"

namespace trainer {

DataSettings read_data(const Config& settings) {
  const auto names = [&](const char* key) {
    return settings.find(key) ? settings.at(key).names() : Names{};
  };
  DataSettings data{
      .path = require(settings, "data", "Give an HDF5 or IDX file, as a flag or in the job file.")
                  .string(),
      .validation = path_of(settings, "validation"),
      .validation_share = settings.at("validation-split").fraction(),
      .split = settings.at("split").choice({"random", "last"}) == 0 ? SplitRule::random
                                                                    : SplitRule::last,
      .inputs = names("inputs"),
      .targets = names("targets"),
      .trained_inputs = names("trained-inputs"),
      .trained_targets = names("trained-targets"),
      .rescale = static_cast<float>(settings.at("rescale").number()),
      .cache_folder = path_of(settings, "cache-dir")};
  if (data.rescale == 0) settings.at("rescale").refuse("other than zero");
  if (!data.validation.empty() && data.validation_share > 0) {
    throw InputError("both 'validation' and 'validation-split' are set.", "Keep one of them.");
  }
  return data;
}

void take_data_defaults(Config& settings, const Config& saved, Command command) {
  const Config* rescale = saved.find("rescale");
  if (rescale && !settings.find("rescale")) settings.set("rescale", *rescale);
  if (command == command_train) return;
  for (const std::string key : {"inputs", "targets"}) {
    if (const Config* names = saved.find(key)) settings.set("trained-" + key, *names);
  }
}

}  // namespace trainer
