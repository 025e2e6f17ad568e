#include "interop/keras/origin.h"

#include <algorithm>

#include "base/arguments.h"
#include "interop/keras/json.h"

namespace trainer::keras {
namespace {

Version read_version(const Config& value) {
  Version version = Version::parse(value.text);
  if (version.major != 2 && version.major != 3) value.refuse("2, 3 or a version such as 2.15.0");
  return version;
}

}  // namespace

Version Version::parse(const std::string& text) {
  constexpr std::string_view kOfTensorFlow1 = "-tf1.";
  Names parts = split(text.substr(0, text.find('-')), '.');
  if (text.empty()) parts = {"0"};
  if (parts.size() < 2) parts.resize(2, std::to_string(kLatest));
  parts.resize(3, "0");
  const auto number = [](const std::string& part) {
    return static_cast<int>(std::clamp<std::int64_t>(parse_integer(part).value_or(0), 0, kLatest));
  };
  // The text goes into files that we write.
  const bool is_plain =
      std::ranges::all_of(text, [](char c) { return c >= '+' && c <= 'z' && c != '\\'; });
  Version version{is_plain ? text : std::to_string(number(parts[0])), number(parts[0]),
                  number(parts[1]), number(parts[2])};
  if (const std::size_t at = text.find(kOfTensorFlow1); at != std::string::npos) {
    version.tensorflow_1 = number(text.substr(at + kOfTensorFlow1.size()));
  }
  version.is_standalone = version.is_before(2, 4) && text.find("-tf") == std::string::npos;
  return version;
}

Origin Origin::from_config(const Config* setting) {
  if (!setting) return {};
  if (!setting->is_map()) return {read_version(*setting)};
  Config config = Config::map();
  config.origin = setting->place();
  config.set("keras", *setting);
  Arguments arguments(config, "setting");
  Origin origin{read_version(arguments.require("version"))};
  if (const Config* name = arguments.find("name")) origin.name = name->string();
  origin.is_sequential = arguments.boolean("sequential", false);
  if (const Config* keys = arguments.find("inputs")) origin.input_keys = keys->names();
  if (const Config* keys = arguments.find("outputs")) origin.output_keys = keys->names();
  arguments.finish();
  return origin;
}

Config Origin::to_config() const {
  Config setting = Config::map();
  setting.set("version", Config::scalar(version.text));
  setting.set("name", Config::scalar(name));
  if (is_sequential) setting.set("sequential", Config::scalar("true"));
  if (!input_keys.empty()) setting.set("inputs", list_of(input_keys));
  if (!output_keys.empty()) setting.set("outputs", list_of(output_keys));
  return setting;
}

}  // namespace trainer::keras
