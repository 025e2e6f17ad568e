#include "formats/array_writer.h"

#include <fmt/format.h>

#include <bit>

#include "base/error.h"
#include "formats/hdf5/file.h"

namespace trainer {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr const char* kHdf5ArrayName = "predictions";

/// Version 1.0: the magic, the version, a 16-bit length, and a dictionary padded to 64 bytes.
std::string npy_header(const Shape& shape) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::size_t kPreamble = kNpyMagic.size() + 4;
  const std::string tuple = shape.size() == 1 ? fmt::format("({},)", shape[0]) : to_string(shape);
  std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': {}, }}", tuple);
  text.append(63 - (kPreamble + text.size()) % 64, ' ').push_back('\n');
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

class NpyWriter : public ArrayWriter {
 public:
  NpyWriter(const Path& path, const Shape& shape)
      : file_(File::create(path)), row_bytes_(element_count(without_batch(shape)) * sizeof(float)) {
    file_.write(npy_header(shape));
  }

  void append(std::size_t /*array*/, const float* values, std::int64_t rows) override {
    file_.write({reinterpret_cast<const char*>(values), rows * row_bytes_});
  }
  void finish() override { file_.sync(); }

 private:
  File file_;
  std::size_t row_bytes_;
};

Names hdf5_names(const std::vector<ArrayWriter::Array>& arrays) {
  if (arrays.size() == 1) return {kHdf5ArrayName};
  Names names;
  for (const auto& array : arrays) {
    names.push_back(fmt::format("{}/{}", kHdf5ArrayName, array.name));
  }
  return names;
}

class Hdf5Writer : public ArrayWriter {
 public:
  Hdf5Writer(const Path& path, const std::vector<Array>& arrays)
      : file_(Hdf5File::create(path)), written_(arrays.size()) {
    for (const std::string& name : hdf5_names(arrays)) {
      arrays_.push_back(file_.create_array(name, arrays[arrays_.size()].shape));
    }
  }

  void append(std::size_t array, const float* values, std::int64_t rows) override {
    arrays_[array].write(written_[array], rows, values);
    written_[array] += rows;
  }
  void finish() override {
    for (Hdf5Array& array : arrays_) array.flush();
    arrays_.clear();
    file_.close();
  }

 private:
  Hdf5File file_;
  std::vector<Hdf5Array> arrays_;
  std::vector<std::int64_t> written_;
};

}  // namespace

std::unique_ptr<ArrayWriter> ArrayWriter::create(const Path& path, const Path& extension,
                                                 const std::vector<Array>& arrays) {
  if (extension != ".npy") return std::make_unique<Hdf5Writer>(path, arrays);
  if (arrays.size() == 1) return std::make_unique<NpyWriter>(path, arrays[0].shape);
  throw InputError(
      fmt::format("the model has {} outputs, but a .npy file holds one array.", arrays.size()),
      "End --out with .h5.");
}

}  // namespace trainer
