#include "support/workspace.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <random>

#include "base/error.h"
#include "formats/hdf5/file.h"

namespace trainer::testing {

Tensor random_tensor(const Shape& shape, unsigned seed) {
  std::mt19937 generator(seed);
  Tensor tensor{shape, std::vector<float>(element_count(shape))};
  for (float& value : tensor.values) {
    for (int term = 0; term < 3; ++term) value += static_cast<float>(generator()) / 0x1p31F - 1;
  }
  return tensor;
}

Tensor random_labels(const Shape& shape, int classes, unsigned seed) {
  std::mt19937 generator(seed);
  Tensor tensor{shape, std::vector<float>(element_count(shape))};
  for (float& value : tensor.values) value = static_cast<float>(generator() % classes);
  return tensor;
}

Workspace::Workspace() {
  std::string name = (std::filesystem::temp_directory_path() / "trainer test XXXXXX").string();
  ensure(mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
  folder_ = std::filesystem::canonical(name);
}

Workspace::~Workspace() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Path Workspace::write(const std::string& name, const std::string& contents) const {
  std::filesystem::create_directories(path(name).parent_path());
  File::create(path(name)).write(contents);
  return path(name);
}

std::string Workspace::read(const std::string& name) const {
  const File file = File::open(path(name));
  return file.head(file.size());
}

Path Workspace::write_hdf5(const std::string& name, const NamedTensors& arrays) const {
  Hdf5File file = Hdf5File::create(path(name));
  for (const auto& [array, tensor] : arrays) {
    file.create_array(array, tensor.shape).write(0, tensor.shape[0], tensor.values.data());
  }
  file.close();
  return path(name);
}

Tensor Workspace::read_hdf5(const std::string& name, const std::string& array) const {
  const Hdf5File file = Hdf5File::open(path(name));
  const Hdf5Array stored = file.find_array(array).value();
  Tensor tensor{stored.shape(), std::vector<float>(element_count(stored.shape()))};
  stored.read(0, tensor.shape[0], tensor.values.data());
  return tensor;
}

Tensor Workspace::read_npy(const std::string& name) const {
  const std::string bytes = read(name);
  const std::size_t open = bytes.find('(') + 1;
  Tensor tensor;
  for (const std::string& size : split(bytes.substr(open, bytes.find(')') - open), ',')) {
    if (!size.empty()) tensor.shape.push_back(std::stoll(size));
  }
  const std::size_t start =
      10 + static_cast<unsigned char>(bytes[8]) + 256 * static_cast<unsigned char>(bytes[9]);
  tensor.values.resize(element_count(tensor.shape));
  ensure(bytes.size() == start + tensor.values.size() * sizeof(float),
         "a .npy file is as long as its header says");
  std::memcpy(tensor.values.data(), &bytes[start], bytes.size() - start);
  return tensor;
}

std::vector<float> Workspace::read_weights(const std::string& name,
                                           const std::string& prefix) const {
  std::vector<float> all;
  for (const std::string& array : Hdf5File::open(path(name)).array_names()) {
    if (!array.starts_with(prefix)) continue;
    const Tensor tensor = read_hdf5(name, array);
    all.insert(all.end(), tensor.values.begin(), tensor.values.end());
  }
  ensure(!all.empty(), "a checkpoint has the weights that a test asks for");
  return all;
}

std::vector<double> Workspace::read_column(const std::string& name,
                                           const std::string& column) const {
  const Names lines = split(read(name), '\n');
  const Names header = split(lines[0], ',');
  const auto position =
      static_cast<std::size_t>(std::ranges::find(header, column) - header.begin());
  std::vector<double> values;
  for (std::size_t i = 1; i + 1 < lines.size(); ++i) {
    values.push_back(std::stod(split(lines[i], ',').at(position)));
  }
  return values;
}

}  // namespace trainer::testing
