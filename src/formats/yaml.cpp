#include "formats/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.h"

namespace trainer {
namespace {

constexpr const char* kSimplify =
    "A job or a model needs far less. Check that it is the right file.";

class Converter {
 public:
  explicit Converter(std::string source) : source_(std::move(source)) {}

  std::string place(const YAML::Mark& mark) const {
    if (source_.starts_with("--") || mark.is_null()) return source_;
    return fmt::format("{}:{}", source_, mark.line + 1);
  }

  [[noreturn]] void refuse_depth() const {
    throw InputError(fmt::format("{} is nested more than {} levels deep.", source_, kMaxYamlDepth),
                     kSimplify);
  }

  Config convert(const YAML::Node& node, const std::string& key, int depth) {
    // Aliases can make a small file endless or huge.
    if (depth > kMaxYamlDepth) refuse_depth();
    text_bytes_ += key.size() + (node.IsScalar() ? node.Scalar().size() : 0);
    if (++values_ > kMaxYamlValues || text_bytes_ > 8 * kMaxYamlBytes) {
      throw InputError(fmt::format("{} expands to more than {} values, or {} of text.", source_,
                                   with_commas(kMaxYamlValues), format_bytes(8 * kMaxYamlBytes)),
                       kSimplify);
    }
    Config config;
    if (node.IsScalar()) {
      config = Config::scalar(node.Scalar());
    } else if (node.IsSequence()) {
      config = Config::list();
      for (const YAML::Node& item : node) config.items.push_back(convert(item, key, depth + 1));
    } else if (node.IsMap()) {
      config = convert_map(node, depth);
    }
    config.key = key;
    config.origin = place(node.Mark());
    return config;
  }

 private:
  Config convert_map(const YAML::Node& node, int depth) {
    Config map = Config::map();
    std::set<std::string> keys;
    std::vector<Config> merged;
    for (const auto& entry : node) {
      const std::string origin = place(entry.first.Mark());
      if (!entry.first.IsScalar()) {
        throw InputError(origin + ": a key is not a name.", "Write each entry as key: value.");
      }
      Config value = convert(entry.second, entry.first.Scalar(), depth + 1);
      value.origin = origin;
      if (value.key == "<<") {
        merged = value.elements();
      } else if (keys.insert(value.key).second) {
        map.items.push_back(std::move(value));
      } else {
        throw InputError(fmt::format("{}: {} is given twice.", origin, in_quotes(value.key)),
                         "Remove one of the two.");
      }
    }
    for (const Config& defaults : merged) {
      if (!defaults.is_map()) defaults.refuse("a map");
      for (const Config& value : defaults.items) {
        if (keys.insert(value.key).second) map.items.push_back(value);
      }
    }
    return map;
  }

  std::string source_;
  std::size_t values_ = 0;
  std::size_t text_bytes_ = 0;
};

/// At a stray comma, yaml-cpp finds one empty document after another, for ever. This stops it.
class DocumentCounter : public YAML::EventHandler {
 public:
  static void check(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    DocumentCounter counter;
    while (parser.HandleNextDocument(counter)) {
    }
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    constexpr int kMostDocuments = 16;
    if (++documents_ > kMostDocuments) throw YAML::ParserException(mark, "a stray ',' or '---'");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int documents_ = 0;
};

/// Mends what editors and web pages do to text, and YAML would misread.
std::string tidied(std::string text) {
  if (text.find('\0') != std::string::npos) return text;  // UTF-16 or -32, which yaml-cpp decodes.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  // No-break spaces count as spaces where they indent or follow punctuation. Inside a name they
  // may be meant.
  for (std::size_t at = 0; (at = text.find("\xc2\xa0", at)) != std::string::npos; ++at) {
    if (at == 0 || std::string_view("\n :,-").find(text[at - 1]) != std::string_view::npos) {
      text[at] = '\0';
      text[++at] = ' ';
    }
  }
  std::erase(text, '\0');
  return text;
}

/// Whether the line holds text such as {id}.png or */masks, which YAML takes for its own signs.
bool has_unquoted_pattern(const std::string& text, const YAML::Mark& mark) {
  std::istringstream lines(text);
  std::string line;
  for (int number = 0; number <= mark.line; ++number) std::getline(lines, line);
  const std::size_t brace = line.find('{'), end = line.find_first_of("}:, ", brace);
  return line.find("*/") != std::string::npos || line.find("*.") != std::string::npos ||
         (end != std::string::npos && line[end] == '}' && end > brace + 1);
}

void emit(YAML::Emitter& out, const Config& config, int depth) {
  if (config.is_null()) {
    out << YAML::Null;
  } else if (config.is_scalar()) {
    out << config.text;
  } else if (config.is_list()) {
    const bool is_flat = std::ranges::all_of(config.items, &Config::is_scalar);
    out << (depth > 1 || is_flat ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const Config& item : config.items) emit(out, item, depth + 1);
    out << YAML::EndSeq;
  } else {
    const bool is_layer = depth == 2 && config.items.size() == 1;
    out << (depth == 0 || is_layer ? YAML::Block : YAML::Flow) << YAML::BeginMap;
    for (const Config& item : config.items) {
      out << YAML::Key << item.key << YAML::Value;
      emit(out, item, depth == 0 ? 1 : 3);
    }
    out << YAML::EndMap;
  }
}

}  // namespace

Config read_yaml(const Path& path) {
  const File file = File::open(path);
  if (file.size() > kMaxYamlBytes) {
    throw InputError(fmt::format("{} is {}, but a YAML file may be at most {}.", path.string(),
                                 format_bytes(file.size()), format_bytes(kMaxYamlBytes)),
                     kSimplify);
  }
  const std::string text = file.head(kMaxYamlBytes);
  if (text.starts_with("\x89HDF") || text.starts_with("PK\x03\x04") ||
      text.starts_with("\x1f\x8b")) {
    throw InputError(path.string() + " is a binary file, where YAML was expected.",
                     "Check the path. Data goes to --data, and a checkpoint to --model.");
  }
  return parse_yaml(tidied(text), path.string());
}

Config parse_yaml(const std::string& text, const std::string& source) {
  Converter converter(source);
  try {
    DocumentCounter::check(text);
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto is_empty = [](const YAML::Node& document) { return document.IsNull(); };
    const auto first = std::ranges::find_if_not(documents, is_empty);
    if (first == documents.end()) return {.origin = source};
    if (!std::all_of(first + 1, documents.end(), is_empty)) {
      throw InputError(source + " holds more than one YAML document.",
                       "Remove the '---' between them, or split the file.");
    }
    return converter.convert(*first, "", 0);
  } catch (const YAML::DeepRecursion&) {
    converter.refuse_depth();
  } catch (const YAML::Exception& error) {
    throw InputError(
        fmt::format("{}: this is not valid YAML: {}.", converter.place(error.mark), error.msg),
        has_unquoted_pattern(text, error.mark)
            ? "Put each pattern in quotes, as in '{id}/image.png'."
            : "Check the brackets, quotes and indentation near there. Indent with spaces, not "
              "tabs.");
  }
}

std::string to_yaml(const Config& config) {
  YAML::Emitter out;
  emit(out, config, 0);
  return std::string(out.c_str()) + "\n";
}

}  // namespace trainer
