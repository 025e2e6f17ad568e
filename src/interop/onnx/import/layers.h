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

/// Exporters merge initializers that merely happen to be equal, as those of new batch norms are.
bool is_uniform(const Floats& values);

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
  bool is_shared = false;        ///< Its output is the same for all samples.
  bool is_kept = false;          ///< It stays although nothing reads it.
  bool is_folded = false;        ///< The exporter has computed its weights from the parameters.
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
  /// After `finish`: the arrays that may train, and that several layers hold.
  const std::set<std::string>& tied() const { return tied_; }
  const std::vector<DraftLayer>& all() const { return layers_; }

 private:
  void drop_unused(const Names& outputs);
  void share_weights(bool merges_equal_arrays);
  void find_tied_arrays(bool merges_equal_arrays);

  std::vector<DraftLayer> layers_;
  std::set<std::string> tied_;
  std::map<std::string, std::size_t> positions_;
  std::map<std::string, int> repeats_;
};

}  // namespace trainer::onnx::importing
