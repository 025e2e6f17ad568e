#include "formats/array_writer.h"

#include <fmt/format.h>

#include <bit>
#include <optional>

#include "base/error.h"
#include "formats/hdf5.h"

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
      : replacement_(path),
        file_(File::create(replacement_.draft())),
        row_bytes_(element_count(without_batch(shape)) * sizeof(float)) {
    file_.write(npy_header(shape));
  }

  void append(const float* values, std::int64_t rows) override {
    file_.write({reinterpret_cast<const char*>(values), rows * row_bytes_});
  }
  void finish() override { replacement_.commit(); }

 private:
  Replacement replacement_;
  File file_;
  std::size_t row_bytes_;
};

class Hdf5Writer : public ArrayWriter {
 public:
  Hdf5Writer(const Path& path, const Shape& shape)
      : replacement_(path),
        file_(Hdf5File::create(replacement_.draft())),
        array_(file_.create_array(kHdf5ArrayName, shape)) {}

  void append(const float* values, std::int64_t rows) override {
    array_->write(written_, rows, values);
    written_ += rows;
  }
  void finish() override {
    array_->flush();
    array_.reset();
    file_.close();
    replacement_.commit();
  }

 private:
  Replacement replacement_;
  Hdf5File file_;
  std::optional<Hdf5Array> array_;
  std::int64_t written_ = 0;
};

}  // namespace

std::unique_ptr<ArrayWriter> ArrayWriter::create(const Path& path, const Shape& shape) {
  const Path ending = path.extension();
  if (ending != ".npy" && ending != ".h5" && ending != ".hdf5") {
    throw InputError(fmt::format("cannot tell a format from the name {}.", path.string()),
                     "End --out with .npy or .h5.");
  }
  try {
    if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path());
    if (ending == ".npy") return std::make_unique<NpyWriter>(path, shape);
    return std::make_unique<Hdf5Writer>(path, shape);
  } catch (const std::exception&) {
    // Before any work is done, a place that cannot be written is a wrong setting.
    const Error error = current_error();
    throw InputError(error.what(), error.remedy());
  }
}

bool ArrayWriter::could_have_written(const Path& path, const Shape& row) {
  const File file = File::open(path);
  if (Hdf5File::has_signature(file)) {
    return Hdf5File::open(path).array_names() == Names{kHdf5ArrayName};
  }
  const std::string head = file.head(256);
  const std::string other_axes = ", " + to_string(row).substr(1);
  const std::size_t after_rows = head.find(',', head.find('('));
  return head.empty() ||
         (head.starts_with(kNpyMagic) && head.find("'<f4'") != std::string::npos &&
          after_rows != std::string::npos && head.substr(after_rows).starts_with(other_axes));
}

}  // namespace trainer
