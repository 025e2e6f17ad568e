#pragma once

#include <fmt/format.h>

#include <set>

#include "base/config.h"
#include "interop/onnx/import/model.h"
#include "interop/onnx/import/value.h"

namespace trainer::onnx::importing {

/// One argument of a layer.
struct Argument {
  template <class Given>
  Argument(const char* name, const Given& given) : key(name), value(spelt(given)) {}

  static Config spelt(const Config& given) { return given; }
  template <class Item>
  static Config spelt(const std::vector<Item>& items) {
    Config list = Config::list();
    for (const Item& item : items) list.items.push_back(spelt(item));
    return list;
  }
  template <class Scalar>
  static Config spelt(const Scalar& given) {
    return Config::scalar(fmt::format("{}", given));
  }

  std::string key;
  Config value;
};
using Settings = std::vector<Argument>;

Config map_of(const Settings& settings);

/// The constant with its axes in that order, and then with that shape, if one is given.
Weight weight_of(const Constant& constant, const Axes& order, const Shape& shape = {});
Weight weight_of(Tensor tensor, const Provenance& origin = {});

struct DraftLayer {
  std::string type;
  Config arguments;
  Names inputs;
  std::map<std::string, Weight> weights;  ///< By the variable's name.
  std::string name;
  std::string site;  ///< Its node, which a loop applies more than once.
  Learning learning = Learning::trained;
  std::string obstacle;          ///< Why it cannot train as it did before the export.
  bool follows_weights = false;  ///< It, or a layer before it, has some that train.
};

/// The model's layers so far.
class Layers {
 public:
  /// Returns its name, which is the one that it asks for unless that is taken. Its weights decide
  /// whether it trains.
  std::string add(DraftLayer layer);
  /// Also by the name of an output, such as "lstm:1".
  DraftLayer& at(const std::string& name);

  /// Drops what leads to no output. A layer with the weights of an earlier one reuses that.
  void finish(const Names& outputs, bool merges_equal_arrays);
  const std::vector<DraftLayer>& all() const { return layers_; }

 private:
  void drop_unused(const Names& outputs);
  void share_weights(bool merges_equal_arrays);

  std::vector<DraftLayer> layers_;
  std::map<std::string, std::size_t> positions_;
  std::map<std::string, int> repeats_;
};

}  // namespace trainer::onnx::importing
