#include "interop/keras/json.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"

namespace trainer::keras {
namespace {

using Json = nlohmann::json;

constexpr const char* kSaveAgain = "The file is damaged or cut short. Copy or save it again.";

std::string with_quoted_specials(std::string_view text) {
  std::string mended;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    std::string_view special;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && rest[0] == word[0] && rest.starts_with(word)) special = word;
    }
    if (!special.empty()) {
      mended += fmt::format("\"{}\"", special);
      at += special.size() - 1;
    } else if (rest[0] == '\\') {
      mended += text.substr(at++, 2);
    } else {
      in_string = in_string != (rest[0] == '"');
      mended += rest[0];
    }
  }
  return mended;
}

/// What a map such as {class_name: __tuple__, items: [3, 3]} stands for.
const Config* wrapped_value(const Config& map) {
  const std::string type = text_of(map, "class_name");
  if (type != "__tuple__" && type != "TensorShape" && type != "__numpy__" && type != "__tensor__") {
    return nullptr;
  }
  const Config* config = map.find("config");
  if (!config) return map.find("items");
  return config->is_map() ? config->find("value") : config;
}

class TreeBuilder : public nlohmann::json_sax<Json> {
 public:
  explicit TreeBuilder(std::string source) : source_(std::move(source)) {}

  Config take() { return std::move(root_); }

  bool null() override { return add(placed({})); }
  bool boolean(bool value) override { return scalar(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return scalar(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return scalar(std::to_string(value)); }
  bool number_float(number_float_t, const string_t& text) override { return scalar(text); }
  bool string(string_t& text) override { return scalar(text); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(Config::map()); }
  bool start_array(std::size_t) override { return open(Config::list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    key_ = name;
    return true;
  }
  bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
    throw InputError(fmt::format("{}: the model's JSON is not valid at character {}.", source_,
                                 with_commas(static_cast<std::int64_t>(position))),
                     kSaveAgain);
  }

 private:
  Config placed(Config value) {
    if (++values_ > kMaxJsonValues) refuse_size(with_commas(kMaxJsonValues) + " values");
    value.origin = source_;
    if (!open_.empty()) value.key = open_.back().is_map() ? key_ : open_.back().key;
    return value;
  }

  bool scalar(const std::string& text) { return add(placed(Config::scalar(text))); }

  bool add(Config value) {
    (open_.empty() ? root_ : open_.back().items.emplace_back()) = std::move(value);
    return true;
  }

  bool open(Config container) {
    if (open_.size() == kMaxJsonDepth) refuse_size(fmt::format("{} levels", kMaxJsonDepth));
    open_.push_back(placed(std::move(container)));
    return true;
  }

  bool close() {
    Config closed = std::move(open_.back());
    open_.pop_back();
    const Config* wrapped = wrapped_value(closed);
    if (!wrapped) return add(std::move(closed));
    Config plain = *wrapped;
    plain.key = closed.key;
    return add(std::move(plain));
  }

  [[noreturn]] void refuse_size(const std::string& limit) const {
    throw InputError(fmt::format("{}: the model's JSON has more than {}.", source_, limit),
                     "A model needs far less. Check that it is the right file.");
  }

  std::string source_;
  std::vector<Config> open_;
  std::string key_;
  std::size_t values_ = 0;
  Config root_;
};

}  // namespace

Config parse_json(std::string_view text, const std::string& source) {
  if (text.size() > kMaxJsonBytes) {
    throw InputError(
        fmt::format("{}: the model's JSON is longer than {}.", source, format_bytes(kMaxJsonBytes)),
        "A model needs far less. Check that it is the right file.");
  }
  TreeBuilder builder(source);
  Json::sax_parse(with_quoted_specials(text), &builder);
  return builder.take();
}

void refuse_structure(const Config& where, const std::string& fault) {
  throw InputError(fmt::format("{} is not a whole Keras model: {}.", where.origin, fault),
                   "The file is damaged or was edited. Save it again in Keras.");
}

const Config& entry_of(const Config& map, std::string_view key, Config::Kind kind) {
  const Config* value = map.find(key);
  if (!value || value->kind != kind) {
    refuse_structure(map, fmt::format("'{}' is missing or of the wrong kind{}", key,
                                      map.key.empty() ? "" : " in " + in_quotes(map.key)));
  }
  return *value;
}

Config config_of(const std::string& name, Config arguments, const std::string& origin) {
  Config config = arguments.items.empty() ? Config::scalar(name) : Config::map();
  config.origin = origin;
  arguments.origin = origin;
  for (Config& argument : arguments.items) argument.origin = origin;
  if (config.is_map()) config.set(name, std::move(arguments));
  return config;
}

Config list_of(const Names& names) {
  Config list = Config::list();
  for (const std::string& name : names) list.items.push_back(Config::scalar(name));
  return list;
}

bool holds(const Config& tree, const ValueTest& test) {
  return test(tree) ||
         std::ranges::any_of(tree.items, [&](const Config& item) { return holds(item, test); });
}

void erase_everywhere(Config& tree, const ValueTest& test) {
  std::erase_if(tree.items, test);
  for (Config& item : tree.items) erase_everywhere(item, test);
}

void erase_keys(Config& map, const Names& keys) {
  std::erase_if(map.items, [&](const Config& entry) { return is_among(entry.key, keys); });
}

void rename_key(Config& map, const char* from, const char* to) {
  for (Config& entry : map.items) {
    if (entry.key == from) entry.key = to;
  }
}

}  // namespace trainer::keras
