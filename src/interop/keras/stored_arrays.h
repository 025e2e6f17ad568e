#pragma once

#include <map>

#include "formats/hdf5/tree.h"

namespace trainer::keras {

/// The weights in a file, in either of Keras's layouts: the legacy one of .h5 files, or the groups
/// of .weights.h5 and .keras. Normalization's count of adapted samples is not among them.
class StoredArrays {
 public:
  struct Layer {
    std::string name;
    Names arrays;
  };

  explicit StoredArrays(const Hdf5Tree& tree);

  const Path& path() const { return tree_.path(); }
  const Shape& shape_of(const std::string& array) const { return shapes_.at(array); }
  /// In either layout, those that have weights.
  std::vector<Layer> layers() const;

  bool is_legacy() const { return is_legacy_; }
  /// Those that have weights, in order.
  const std::vector<Layer>& legacy_layers() const { return legacy_layers_; }

  /// The arrays of the layer in that group, with those of its sublayers.
  Names in_group(const std::string& group) const;
  /// The same for each layer, by its path. Later releases of Keras 3 record the names.
  std::map<std::string, Names> by_recorded_names() const;

 private:
  Names long_list(const std::string& object, const std::string& attribute) const;
  void read_legacy_layers(const std::string& root);
  void read_groups();

  const Hdf5Tree& tree_;
  std::map<std::string, Shape> shapes_;
  bool is_legacy_ = false;
  std::vector<Layer> legacy_layers_;
  std::map<std::string, Names> groups_;
};

/// A group's arrays in the order of their places below it. Any others come last.
Names in_order_of(const Names& places, Names arrays);

}  // namespace trainer::keras
