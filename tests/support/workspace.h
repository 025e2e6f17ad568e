#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "base/shape.h"

namespace trainer::testing {

struct Tensor {
  Shape shape;
  std::vector<float> values;
};

/// Seeded, and roughly normal.
Tensor random_tensor(const Shape& shape, unsigned seed);
Tensor random_labels(const Shape& shape, int classes, unsigned seed);

/// A temporary folder, removed at the end. Its name has a space, as users' folders do.
class Workspace {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  const Path& folder() const { return folder_; }
  Path path(const std::string& name) const { return folder_ / name; }
  bool has(const std::string& name) const { return std::filesystem::exists(path(name)); }

  Path write(const std::string& name, const std::string& contents) const;
  std::string read(const std::string& name) const;

  using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
  Path write_hdf5(const std::string& name, const NamedTensors& arrays) const;
  Tensor read_hdf5(const std::string& name, const std::string& array) const;
  Tensor read_npy(const std::string& name) const;
  /// All of a checkpoint's arrays under `prefix`, one after another.
  std::vector<float> read_weights(const std::string& name,
                                  const std::string& prefix = "weights/") const;
  /// A column of a CSV file, by the name in its header.
  std::vector<double> read_column(const std::string& name, const std::string& column) const;

 private:
  Path folder_;
};

}  // namespace trainer::testing
