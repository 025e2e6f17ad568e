#include "model/layer_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "model/layers/registry.h"

namespace trainer {
namespace {

constexpr std::size_t kMaxSampleRank = 6;

/// "MaxPooling2D" becomes "max_pooling2d".
std::string snake_case(const std::string& type) {
  std::string name;
  unsigned char previous = 0;
  for (const unsigned char letter : type) {
    if (std::isupper(letter) != 0 && std::islower(previous) != 0) name += '_';
    name += static_cast<char>(std::tolower(letter));
    previous = letter;
  }
  return name;
}

Shape read_sample_shape(const Config& value) {
  const std::string remedy = "Write one sample's shape, without the batch, like [28, 28, 1].";
  if (value.text.starts_with('(')) value.refuse("a list in square brackets", remedy);
  Shape shape;
  for (const Config& size : value.elements()) {
    if (size.is_null() || size.text == "None") size.refuse("made of fixed sizes", remedy);
    shape.push_back(size.integer(1));
  }
  if (shape.empty() || shape.size() > kMaxSampleRank) {
    value.refuse(fmt::format("a list of 1 to {} sizes", kMaxSampleRank), remedy);
  }
  return shape;
}

class LayerListReader {
 public:
  std::vector<LayerCall> read(const Config& layers) {
    for (const Config& spelling : layers.items) {
      Arguments arguments(spelling, "layer");
      if (arguments.is("Input") || arguments.is("InputLayer")) {
        add_input(arguments, arguments.require("shape"), arguments.find("name"));
      } else {
        add_layer(arguments);
      }
      arguments.finish();
    }
    refuse_unused_layers();
    return std::move(calls_);
  }

 private:
  void add_input(const Arguments& arguments, const Config& shape, const Config* name) {
    add({.name = choose_name("InputLayer", name),
         .type = "Input",
         .place = arguments.place(),
         .input_shape = read_sample_shape(shape)});
  }

  void add_layer(Arguments& arguments) {
    const LayerType& type = find_layer_type(arguments);
    if (calls_.empty()) {
      const Config* shape = arguments.find("input_shape");
      if (!shape) {
        throw InputError(fmt::format("{}: the model starts with {}, so its input is unknown.",
                                     arguments.place(), type.name),
                         "Start it with a line like: - Input: {shape: [28, 28, 1]}");
      }
      add_input(arguments, *shape, nullptr);
    }
    add({.name = choose_name(type.name, arguments.find("name")),
         .type = type.name,
         .place = arguments.place(),
         .layer = type.build(arguments),
         .inputs = read_inputs(arguments, type),
         .trainable = arguments.boolean("trainable", true),
         .rate_factor = static_cast<float>(arguments.non_negative("learning_rate_factor", 1))});
  }

  void add(LayerCall call) {
    names_.push_back(call.name);
    calls_.push_back(std::move(call));
  }

  std::string choose_name(const std::string& type, const Config* given) {
    const auto taken = [&](const std::string& name) {
      return std::ranges::count(names_, name) > 0;
    };
    if (given) {
      const std::string& name = given->string();
      if (name.find_first_of("/,") != std::string::npos || name == ".") {
        given->refuse("a name without '/' or ','");
      }
      if (taken(name)) given->refuse("a name that no earlier layer has", "Rename one of the two.");
      return name;
    }
    while (true) {
      const int number = numbered_[type]++;
      std::string name = snake_case(type) + (number == 0 ? "" : fmt::format("_{}", number));
      if (!taken(name)) return name;
    }
  }

  std::vector<std::size_t> read_inputs(Arguments& arguments, const LayerType& type) const {
    const Config* given = type.merges ? &arguments.require("inputs") : arguments.find("inputs");
    if (!given) return {calls_.size() - 1};
    std::vector<std::size_t> inputs;
    for (const std::string& name : given->names()) {
      const auto earlier = std::ranges::find(names_, name);
      if (earlier == names_.end()) {
        throw InputError(
            fmt::format("{}: no earlier layer is named {}.", given->place(), in_quotes(name)),
            suggest(name, names_));
      }
      inputs.push_back(static_cast<std::size_t>(earlier - names_.begin()));
    }
    if (type.merges ? inputs.size() < 2 : inputs.size() != 1) {
      given->refuse(type.merges ? "two or more names" : "one name",
                    "Add and Concatenate join several layers; all others read one.");
    }
    return inputs;
  }

  void refuse_unused_layers() const {
    std::vector<bool> used(calls_.size());
    for (const LayerCall& call : calls_) {
      for (const std::size_t input : call.inputs) used[input] = true;
    }
    for (std::size_t i = 0; i + 1 < calls_.size(); ++i) {
      if (used[i]) continue;
      throw InputError(
          fmt::format("{}: nothing reads the output of layer '{}'.", calls_[i].place, names_[i]),
          "Name it in a later layer's inputs, or remove it. The last layer is the model's output.");
    }
  }

  std::vector<LayerCall> calls_;
  Names names_;
  std::map<std::string, int> numbered_;
};

}  // namespace

std::vector<LayerCall> read_layer_list(const Config& layers) {
  return LayerListReader().read(layers);
}

}  // namespace trainer
