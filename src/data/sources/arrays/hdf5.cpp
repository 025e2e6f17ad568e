#include <fmt/format.h>

#include <algorithm>

#include "data/cache/cached_copy.h"
#include "data/sources/arrays/hdf5_array.h"
#include "data/sources/sources.h"
#include "formats/axes.h"
#include "formats/hdf5/file.h"

namespace trainer {
namespace {

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// NumPy's habit is N x height x width, and MATLAB's own is height x width x N. The model's input
/// tells which this is, or else the size that the other arrays share.
bool has_samples_last(const std::vector<Shape>& shapes, const SourceOptions& options) {
  const Shape largest = std::ranges::max(shapes, {}, element_count);
  const auto fits = [&](const Shape& sample) {
    return std::ranges::count(options.input_shapes, without_ones(sample), without_ones) > 0;
  };
  const bool fits_last = fits({largest.begin(), largest.end() - 1});
  if (fits_last != fits(without_batch(largest))) return fits_last;
  const auto shared = [&](std::int64_t size) {
    return std::ranges::count_if(
        shapes, [&](const Shape& shape) { return shape.front() == size || shape.back() == size; });
  };
  return shared(largest.back()) > shared(largest.front());
}

/// MATLAB's arrays are column-major, so HDF5 sees their axes in reverse.
void read_as_matlab(Source& source, const SharedDataFile& file, const SourceOptions& options) {
  std::erase_if(source.arrays, [](const ArrayEntry& entry) { return entry.name.starts_with('#'); });
  std::vector<Shape> shapes;
  for (const ArrayEntry& entry : source.arrays) shapes.push_back(reversed(entry.shape));
  if (shapes.empty()) return;
  const bool samples_last = has_samples_last(shapes, options);
  for (ArrayEntry& entry : source.arrays) {
    const Shape shape = reversed(entry.shape);
    const bool is_vector = shape.size() == 2 && std::ranges::min(shape) == 1;
    if (is_vector ? shape[0] == 1 : samples_last) {
      entry.shape = with_batch(shape.back(), {shape.begin(), shape.end() - 1});
      entry.open = [open = entry.open] { return with_axes_reversed(open()); };
    } else {
      entry.shape = shape;
      entry.open = [file, name = entry.name, options] {
        return open_column_major(plain_numbers_of(file, name, options), name, options);
      };
    }
  }
}

}  // namespace

Source open_hdf5(const Path& path, const SourceOptions& options, std::uint64_t held_bytes) {
  const auto watched = std::make_shared<const DataFile>(path);
  const Hdf5File file = Hdf5File::open(path, 0);
  const auto shared = std::make_shared<const SourceOptions>(options);
  Source source{path};
  for (const std::string& name : file.names()) {
    options.progress("arrays", std::ssize(source.arrays));
    const std::optional<Hdf5Array> array = file.find_array(name);
    if (!array) {
      source.others.push_back(name);
      continue;
    }
    source.arrays.push_back({name, array->shape(),
                             [=] { return open_hdf5_array(watched, name, held_bytes, *shared); }});
    const std::uint64_t bytes = array->format().bytes_of(array->shape());
    if (array->is_compressed() && bytes > held_bytes &&
        !announce_copy({holder_of(*array, watched), name, bytes}, options)) {
      source.remarks.push_back(fmt::format(
          "The cache has no room for {} inflated ({}), so it is slow to read: see --cache-dir and "
          "--cache-size.",
          in_quotes(name), format_bytes(bytes)));
    }
  }
  if (File::open(path).head(6) == "MATLAB") read_as_matlab(source, watched, options);
  return source;
}

}  // namespace trainer
