#include "base/error.h"
#include "data/raw_array.h"
#include "formats/hdf5.h"

namespace trainer {
namespace {

class LibraryArray : public Array {
 public:
  explicit LibraryArray(Hdf5Array array) : array_(std::move(array)) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    array_.read(index, 1, sample.make_floats(without_batch(array_.shape())).data());
  }
  void read_floats(std::int64_t first, std::int64_t count, float* values) const override {
    array_.read(first, count, values);
  }

 private:
  Hdf5Array array_;
};

std::unique_ptr<Array> open_array(const Hdf5File& file, const std::string& name) {
  Hdf5Array array = file.find_array(name).value();
  array.require_readable();
  // One system call reads a sample several times faster than the library does.
  if (const auto plain = array.contiguous()) {
    return std::make_unique<RawArray>(plain->file, plain->offset, plain->format, array.shape());
  }
  return std::make_unique<LibraryArray>(std::move(array));
}

}  // namespace

Source open_hdf5_source(const Path& path) {
  const auto file = std::make_shared<const Hdf5File>(Hdf5File::open(path));
  Source source{path};
  for (const std::string& name : file->names()) {
    if (const std::optional<Hdf5Array> array = file->find_array(name)) {
      source.arrays.push_back({name, array->shape(), [=] { return open_array(*file, name); }});
    } else {
      source.others.push_back(name);
    }
  }
  return source;
}

}  // namespace trainer
