#include "interop/keras/import/operations.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "formula/functions.h"
#include "interop/keras/json.h"
#include "model/layer_names.h"

namespace trainer::keras {
namespace {

using Dictionary = std::map<std::string, std::string, std::less<>>;

std::string looked_up(const Dictionary& dictionary, const std::string& word) {
  const auto entry = dictionary.find(word);
  return entry == dictionary.end() ? word : entry->second;
}

/// A function with its arguments, all in Python's spelling.
struct Invocation {
  std::string function;
  Names arguments;
  Dictionary keywords;
};

class PythonWriter {
 public:
  explicit PythonWriter(const Call& call) : tensors_(references_in(call)) {}

  std::string tensor(std::size_t position) const {
    return tensors_.size() == 1 ? "x" : fmt::format("x{}", position + 1);
  }

  std::string write(const Config& value) const {
    if (const auto reference = as_reference(value)) {
      return tensor(std::ranges::find(tensors_, *reference) - tensors_.begin());
    }
    if (value.is_null()) return "None";
    if (const auto constant = write_along_one_axis(value)) return *constant;
    if (value.is_list()) return "[" + join(write_each(value)) + "]";
    if (value.is_map()) return write_subscript(value);
    if (value.text == "true" || value.text == "false") {
      return value.text == "true" ? "True" : "False";
    }
    return parse_number(value.text) ? value.text : "'" + value.text + "'";
  }

  Names write_each(const Config& list) const {
    Names items;
    for (const Config& item : list.items) items.push_back(write(item));
    return items;
  }

 private:
  /// A constant such as [[[[r, g, b]]]] or [[[r]], [[g]], [[b]]]. A formula has only flat lists,
  /// and broadcasting supplies the axes in front.
  static std::optional<std::string> write_along_one_axis(const Config& value) {
    const auto is_nested = [](const Config& list) {
      return list.is_list() && !list.items.empty() && list.items[0].is_list();
    };
    if (!is_nested(value)) return std::nullopt;
    const Config* row = &value;
    while (is_nested(*row) && row->items.size() == 1) row = row->items.data();
    Names numbers;
    std::string new_axes;
    for (const Config& item : row->items) {
      const Config* number = &item;
      for (new_axes.clear(); number->is_list() && number->items.size() == 1; new_axes += ", None") {
        number = number->items.data();
      }
      if (!parse_number(number->text)) return std::nullopt;
      numbers.push_back(number->text);
    }
    return "[" + join(numbers) + "]" + (new_axes.empty() ? "" : "[:" + new_axes + "]");
  }

  std::string write_subscript(const Config& value) const {
    if (text_of(value, "class_name") == "__ellipsis__") return "...";
    const Config& slice = value.find("config") ? value.at("config") : value;
    const auto part = [&](const char* key) { return slice.find(key) ? write(slice.at(key)) : ""; };
    return part("start") + ":" + part("stop") + (slice.find("step") ? ":" + part("step") : "");
  }

  std::vector<Reference> tensors_;
};

void add_keywords(const Config& keywords, const PythonWriter& python, Invocation& invocation) {
  for (const Config& keyword : keywords.items) {
    if (keyword.key == "name" || keyword.is_null()) continue;
    invocation.keywords[keyword.key] = python.write(keyword);
  }
}

Invocation read_python_call(const std::string& function, const Call& call) {
  const PythonWriter python(call);
  Invocation invocation{function};
  for (const Config& argument : call.arguments) {
    invocation.arguments.push_back(python.write(argument));
  }
  add_keywords(call.keywords, python, invocation);
  return invocation;
}

Invocation read_keras_3(const Config& layer, const Config& config, const Call& call) {
  Invocation invocation = read_python_call(snake_case(text_of(layer, "class_name")), call);
  add_keywords(config, PythonWriter(call), invocation);
  if (invocation.function != "cast") invocation.keywords.erase("dtype");
  if (std::ranges::count(config.items, "axis", &Config::key) > 0) {
    invocation.keywords.try_emplace("axis", "None");
  }
  return invocation;
}

std::string strided_subscripts(const Config& attributes, const Config& constants) {
  const auto is_set = [&](const char* mask, std::size_t axis) {
    const Config* bits = attributes.find(mask);
    return bits && axis < 32 && (parse_integer(text_of(*bits, "i")).value_or(0) >> axis) % 2 == 1;
  };
  const auto part = [&](const char* key, std::size_t axis) {
    const Config* list = constants.find(key);
    return list && axis < list->items.size() ? list->items[axis].text : "?";
  };
  Names subscripts;
  for (std::size_t axis = 0; part("1", axis) != "?"; ++axis) {
    std::string subscript = (is_set("begin_mask", axis) ? "" : part("1", axis)) + ":" +
                            (is_set("end_mask", axis) ? "" : part("2", axis)) + ":" +
                            part("3", axis);
    if (is_set("shrink_axis_mask", axis)) subscript = part("1", axis);
    if (is_set("new_axis_mask", axis)) subscript = "None";
    subscripts.push_back(is_set("ellipsis_mask", axis) ? "..." : subscript);
  }
  return "[" + join(subscripts) + "]";
}

/// An attribute that is not known here becomes a keyword, which the formula then refuses.
void add_attributes(const Config& attributes, Invocation& invocation) {
  constexpr const char* kChannelsLast = "TkhXQw==";  // NHWC, in Base64.
  for (const Config& attribute : attributes.items) {
    const std::string& key = attribute.key;
    const Config* list = attribute.find("list");
    const bool is_harmless = attribute.find("type") || key == "N" || key.starts_with('_') ||
                             key.ends_with("_mask") || text_of(attribute, "b") == "false" ||
                             text_of(attribute, "s") == kChannelsLast ||
                             (list && list->items.empty());
    if (is_harmless) continue;
    if (key == "squeeze_dims" && list && list->find("i")) {
      invocation.keywords["axis"] = "[" + join(list->at("i").names()) + "]";
    } else {
      invocation.keywords[key == "keep_dims" ? "keepdims" : key] = "True";
    }
  }
}

/// TensorFlow 2.0 to 2.3 save a node of their graph, with its constant inputs by position.
Invocation read_graph_node(const Config& config, const Call& call) {
  static const Dictionary kNames{{"add_v2", "add"},      {"sub", "subtract"},
                                 {"mul", "multiply"},    {"real_div", "divide"},
                                 {"neg", "negative"},    {"concat_v2", "concatenate"},
                                 {"select_v2", "where"}, {"strided_slice", "get_item"}};
  const Config& node = entry_of(config, "node_def", Config::Kind::map);
  const Config constants = config.find("constants") ? config.at("constants") : Config::map();
  const Config attributes = node.find("attr") ? node.at("attr") : Config::map();
  const PythonWriter python(call);
  Invocation invocation{looked_up(kNames, snake_case(text_of(node, "op")))};
  Names& arguments = invocation.arguments;
  const std::size_t count = references_in(call).size() + constants.items.size();
  for (std::size_t i = 0, tensors = 0; i < count; ++i) {
    const Config* constant = constants.find(std::to_string(i));
    arguments.push_back(constant ? python.write(*constant) : python.tensor(tensors++));
  }
  add_attributes(attributes, invocation);
  if (invocation.function == "concatenate" && count > 1) {
    arguments = {"[" + join({arguments.begin(), arguments.end() - 1}) + "]", arguments.back()};
  } else if (invocation.function == "get_item" && count == 4 && constants.items.size() == 3) {
    arguments = {arguments[0], strided_subscripts(attributes, constants)};
  }
  return invocation;
}

/// Moves keywords that are operands to their places, and drops those that say nothing.
void simplify(Invocation& invocation) {
  static const Dictionary kNames{{"getitem", "get_item"}, {"bias_add", "add"}, {"swish", "silu"}};
  static const Dictionary kNeutral{{"data_format", "'NHWC'"}, {"order", "2"},
                                   {"approximate", "False"},  {"output_type", "'int64'"},
                                   {"keepdims", "False"},     {"conjugate", "False"},
                                   {"adjoint_a", "False"},    {"adjoint_b", "False"}};
  invocation.function = looked_up(kNames, invocation.function);
  if (const Function* function = find_function(invocation.function)) {
    invocation.function = function->name();
  }
  std::erase_if(invocation.keywords, [](const auto& keyword) {
    return looked_up(kNeutral, keyword.first) == keyword.second;
  });
  for (const char* key : {"x", "y", "b", "bias", "slice_spec", "key"}) {
    if (auto operand = invocation.keywords.extract(key)) {
      invocation.arguments.push_back(operand.mapped());
    }
  }
}

std::optional<std::string> formula_of(const Invocation& invocation) {
  static const Dictionary kOperators{
      {"add", "+"}, {"subtract", "-"}, {"multiply", "*"}, {"divide", "/"}};
  Names arguments = invocation.arguments;
  if (arguments.size() == 2 && invocation.keywords.empty()) {
    if (kOperators.contains(invocation.function)) {
      return join(arguments, " " + kOperators.at(invocation.function) + " ");
    }
    if (invocation.function == "squared_difference") {
      return "square(" + join(arguments, " - ") + ")";
    }
    if (invocation.function == "get_item") {
      return arguments[0] +
             (arguments[1].starts_with('[') ? arguments[1] : "[" + arguments[1] + "]");
    }
  }
  // A bias for the channels of images that have them first.
  if (invocation.function == "add" && arguments.size() == 2 &&
      invocation.keywords == Dictionary{{"data_format", "'NCHW'"}}) {
    return fmt::format("transpose(transpose({}, [0, 2, 3, 1]) + {}, [0, 3, 1, 2])", arguments[0],
                       arguments[1]);
  }
  if (invocation.function == "matrix_transpose" && arguments.size() == 1 &&
      invocation.keywords.empty()) {
    return "einsum('...ij->...ji', " + arguments[0] + ")";
  }
  if (!find_function(invocation.function)) return std::nullopt;
  if (const auto subscripts = invocation.keywords.find("subscripts");
      subscripts != invocation.keywords.end() && invocation.keywords.size() == 1) {
    return fmt::format("einsum({}, {})", subscripts->second, join(arguments));
  }
  for (const auto& [key, value] : invocation.keywords) {
    arguments.push_back(fmt::format("{}={}", key, value));
  }
  return fmt::format("{}({})", invocation.function, join(arguments));
}

}  // namespace

bool is_operation(const Config& layer, const Version& version) {
  const std::string type = text_of(layer, "class_name");
  if (version.major == 2) {
    return type == "TFOpLambda" || type == "SlicingOpLambda" || type == "TensorFlowOpLayer";
  }
  if (layer.find("module")) return text_of(layer, "module").starts_with("keras.src.ops");
  // An .h5 file has no modules, and Add is both a layer and an operation.
  const Config* config = layer.find("config");
  return config && type != "InputLayer" && !config->find("trainable") && !config->find("layers");
}

Translated translate_operation(const Config& layer, const Call& call) {
  const Config& config = entry_of(layer, "config", Config::Kind::map);
  const std::string type = text_of(layer, "class_name");
  const std::string symbol = text_of(config, "function");
  const std::string last_word = symbol.substr(symbol.rfind('.') + 1);
  Invocation invocation = type == "TensorFlowOpLayer" ? read_graph_node(config, call)
                          : symbol.empty()            ? read_keras_3(layer, config, call)
                                                      : read_python_call(last_word, call);
  simplify(invocation);

  static const Names kActivations{"relu6", "selu", "silu", "gelu", "elu", "softsign"};
  Translated translated{(symbol.empty() ? "ops." : "tf.") + invocation.function};
  if (const auto formula = formula_of(invocation)) {
    translated.type = "Expression";
    translated.arguments.set("formula", Config::scalar(*formula));
  } else if (std::ranges::count(kActivations, invocation.function) > 0 &&
             invocation.keywords.empty()) {
    translated.type = "Activation";
    translated.arguments.set("activation", Config::scalar(invocation.function));
  }
  return translated;
}

}  // namespace trainer::keras
