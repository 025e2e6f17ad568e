#include "formats/hdf5/file.h"

#include <fmt/format.h>
#include <hdf5.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdlib>
#include <utility>
#include <vector>

#include "formats/hdf5/library.h"

namespace trainer {
namespace {

// The library opens a virtual array's sources with locks, whatever the array's own file was told,
// and takes one that it cannot lock for a missing one. Only this variable reaches them.
[[maybe_unused]] const int kHdf5LocksAreOff = ::setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);

std::optional<NumberFormat> plain_format(hid_t stored) {
  // h5py stores booleans as an enumeration.
  const Hdf5Handle type(H5Tget_class(stored) == H5T_ENUM ? H5Tget_super(stored) : H5Tcopy(stored));
  NumberFormat format{NumberFormat::Kind::floating, H5Tget_size(type),
                      H5Tget_order(type) == H5T_ORDER_BE};
  if (H5Tget_class(type) == H5T_INTEGER) {
    format.kind = H5Tget_sign(type) == H5T_SGN_NONE ? NumberFormat::Kind::unsigned_integer
                                                    : NumberFormat::Kind::signed_integer;
    const bool fills_word = H5Tget_precision(type) == 8 * format.bytes && 8 % format.bytes == 0;
    return fills_word ? std::optional(format) : std::nullopt;
  }
  constexpr std::size_t kHalfExponentBias = 15;
  if (format.bytes == 2 && H5Tget_ebias(type) == kHalfExponentBias) return format;
  for (const hid_t ieee : {H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE}) {
    if (H5Tequal(type, ieee) > 0) return format;
  }
  return std::nullopt;
}

/// The library looks for raw files in the working folder only, but they travel with their file.
Hdf5Handle open_dataset(hid_t file, const std::string& name) {
  // This fails too if the array is open already, in the second way.
  if (Hdf5Handle dataset(H5Dopen2(file, name.c_str(), H5P_DEFAULT)); dataset >= 0) {
    if (H5Dget_offset(dataset) != HADDR_UNDEF) return dataset;
    const Hdf5Handle creation(H5Dget_create_plist(dataset));
    std::array<char, PATH_MAX> raw{};
    std::error_code missing;
    if (H5Pget_external_count(creation) <= 0 ||
        H5Pget_external(creation, 0, raw.size() - 1, raw.data(), nullptr, nullptr) < 0 ||
        std::filesystem::exists(raw.data(), missing)) {
      return dataset;
    }
  }
  const Hdf5Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  H5Pset_efile_prefix(access, "${ORIGIN}");
  return Hdf5Handle(H5Dopen2(file, name.c_str(), access));
}

}  // namespace

Hdf5Handle::~Hdf5Handle() {
  const Hdf5Lock lock;
  if (id_ >= 0) H5Idec_ref(id_);
}

std::int64_t Hdf5Handle::release() { return std::exchange(id_, -1); }

Hdf5Array::Hdf5Array(Hdf5Handle dataset, Path path, std::string name)
    : dataset_(std::move(dataset)), path_(std::move(path)), name_(std::move(name)) {
  const Hdf5Handle space(reading(H5Dget_space(dataset_), path_, name_));
  std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(space), 0));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  shape_.assign(sizes.begin(), sizes.end());
}

std::optional<std::uint64_t> Hdf5Array::contiguous_offset() const {
  const Hdf5Lock lock;
  const auto format = plain_format(Hdf5Handle(H5Dget_type(dataset_)));
  if (!format || H5Dget_storage_size(dataset_) == 0) return std::nullopt;
  const Hdf5Handle creation(H5Dget_create_plist(dataset_));
  if (H5Pget_layout(creation) != H5D_CONTIGUOUS || H5Pget_external_count(creation) > 0) {
    return std::nullopt;
  }
  return H5Dget_offset(dataset_);
}

Path Hdf5Array::file() const {
  const Hdf5Lock lock;
  std::array<char, 4096> name{};
  H5Fget_name(dataset_, name.data(), name.size());
  return name.data();
}

NumberFormat Hdf5Array::format() const {
  const Hdf5Lock lock;
  return plain_format(Hdf5Handle(H5Dget_type(dataset_)))
      .value_or(NumberFormat{NumberFormat::Kind::floating, sizeof(float),
                             std::endian::native == std::endian::big});
}

std::optional<Shape> Hdf5Array::chunk() const {
  const Hdf5Lock lock;
  const Hdf5Handle creation(H5Dget_create_plist(dataset_));
  if (H5Pget_layout(creation) != H5D_CHUNKED) return std::nullopt;
  std::vector<hsize_t> sizes(shape_.size());
  H5Pget_chunk(creation, static_cast<int>(sizes.size()), sizes.data());
  return Shape(sizes.begin(), sizes.end());
}

bool Hdf5Array::is_compressed() const {
  const Hdf5Lock lock;
  const Hdf5Handle creation(H5Dget_create_plist(dataset_));
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    const H5Z_filter_t id =
        H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (id != H5Z_FILTER_FLETCHER32 && id != H5Z_FILTER_SHUFFLE) return true;
  }
  return false;
}

bool Hdf5Array::lies_elsewhere() const {
  const Hdf5Lock lock;
  const Hdf5Handle creation(H5Dget_create_plist(dataset_));
  return H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) > 0;
}

void Hdf5Array::read_box(const Shape& start, const Shape& size, void* numbers) const {
  const Hdf5Lock lock;
  const Hyperslab box(dataset_, start, size);
  const Hdf5Handle stored(H5Dget_type(dataset_));
  const hid_t type = plain_format(stored) ? hid_t{stored} : H5T_NATIVE_FLOAT;
  reading(H5Dread(dataset_, type, box.in_memory, box.in_file, H5P_DEFAULT, numbers), path_, name_);
}

void Hdf5Array::read(std::int64_t first, std::int64_t count, float* values) const {
  const Hdf5Lock lock;
  const Hyperslab rows(dataset_, shape_, first, count);
  reading(H5Dread(dataset_, H5T_NATIVE_FLOAT, rows.in_memory, rows.in_file, H5P_DEFAULT, values),
          path_, name_);
}

void Hdf5Array::write(std::int64_t first, std::int64_t count, const float* values) {
  const Hdf5Lock lock;
  const Hyperslab rows(dataset_, shape_, first, count);
  writing(H5Dwrite(dataset_, H5T_NATIVE_FLOAT, rows.in_memory, rows.in_file, H5P_DEFAULT, values),
          path_);
}

void Hdf5Array::flush() {
  const Hdf5Lock lock;
  writing(H5Dflush(dataset_), path_);
}

bool Hdf5File::has_signature(const File& file) {
  // It may follow a user block, as in MATLAB's files.
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
  std::string found(kSignature.size(), '\0');
  for (std::uint64_t at = 0; at + found.size() <= file.size(); at = at == 0 ? 512 : at * 2) {
    file.read_at(at, found.data(), found.size());
    if (found == kSignature) return true;
  }
  return false;
}

Hdf5File Hdf5File::open(const Path& path, std::size_t chunk_cache_bytes) {
  const Hdf5Lock lock;
  register_lzf_filter();
  const Hdf5Handle access = access_without_locks();
  constexpr std::size_t kChunkSlots = 100'003;
  H5Pset_cache(access, 0, chunk_cache_bytes > 0 ? kChunkSlots : 0, chunk_cache_bytes, 0);
  return {Hdf5Handle(reading(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access), path)), path};
}

Hdf5Handle create_hdf5_file(const Path& path, H5F_libver_t version) {
  const Hdf5Lock lock;
  const Hdf5Handle access = access_without_locks();
  H5Pset_libver_bounds(access, version, version);
  return Hdf5Handle(writing(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), path));
}

Hdf5File Hdf5File::create(const Path& path) {
  return {create_hdf5_file(path, H5F_LIBVER_V110), path};  // For checksums on all metadata.
}

Names Hdf5File::names() const {
  const Hdf5Lock lock;
  return links_in(file_, path_);
}

Names Hdf5File::array_names() const {
  Names arrays = names();
  std::erase_if(arrays, [&](const std::string& name) { return !find_array(name); });
  return arrays;
}

std::optional<Hdf5Array> Hdf5File::find_array(const std::string& name) const {
  const Hdf5Lock lock;
  Hdf5Handle dataset = open_dataset(file_, name);
  if (dataset < 0) return std::nullopt;
  const H5T_class_t kind = H5Tget_class(Hdf5Handle(H5Dget_type(dataset)));
  if (kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM) return std::nullopt;
  Hdf5Array array(std::move(dataset), path_, name);
  if (array.shape().empty()) return std::nullopt;
  return array;
}

Hdf5Handle Hdf5File::create_dataset(const std::string& name, const Shape& shape,
                                    std::int64_t type) {
  const Hdf5Handle links = with_parent_groups();
  H5Pset_char_encoding(links, H5T_CSET_UTF8);
  const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_obj_track_times(creation, false);
  if (element_count(shape) > 0) {
    // Only chunks can carry checksums. Halving the leading axes leaves little padding.
    constexpr std::int64_t kChunkElements = 1 << 17;
    Shape chunk = shape;
    for (std::int64_t& size : chunk) {
      while (size > 1 && element_count(chunk) > kChunkElements) size = (size + 1) / 2;
    }
    H5Pset_chunk(creation, static_cast<int>(chunk.size()), to_sizes(chunk).data());
    H5Pset_fletcher32(creation);
  }
  const Hdf5Handle space = space_of(shape);
  return Hdf5Handle(
      writing(H5Dcreate2(file_, name.c_str(), type, space, links, creation, H5P_DEFAULT), path_));
}

Hdf5Array Hdf5File::create_array(const std::string& name, const Shape& shape) {
  const Hdf5Lock lock;
  return {create_dataset(name, shape, H5T_IEEE_F32LE), path_, name};
}

std::string Hdf5File::read_text(const std::string& name) const {
  const Hdf5Lock lock;
  const Hdf5Array array(
      Hdf5Handle(reading(H5Dopen2(file_, name.c_str(), H5P_DEFAULT), path_, name)), path_, name);
  const auto length = static_cast<std::size_t>(element_count(array.shape()));
  if (length > kMaxTextBytes) {
    throw InputError(fmt::format("{} in {} is longer than {}.", in_quotes(name), path_.string(),
                                 format_bytes(kMaxTextBytes)),
                     "Check that it is the right file.");
  }
  std::string text(length, '\0');
  reading(H5Dread(array.dataset_, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.data()),
          path_, name);
  return text;
}

void Hdf5File::write_text(const std::string& name, const std::string& text) {
  const Hdf5Lock lock;
  const Hdf5Handle dataset = create_dataset(name, {std::ssize(text)}, H5T_STD_U8LE);
  writing(H5Dwrite(dataset, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.data()), path_);
  writing(H5Dflush(dataset), path_);
}

std::optional<std::int64_t> Hdf5File::attribute(const char* name) const {
  const Hdf5Lock lock;
  if (reading(H5Aexists(file_, name), path_) == 0) return std::nullopt;
  const Hdf5Handle attribute(reading(H5Aopen(file_, name, H5P_DEFAULT), path_, name));
  std::int64_t value = 0;
  if (H5Sget_simple_extent_npoints(Hdf5Handle(H5Aget_space(attribute))) != 1) return std::nullopt;
  reading(H5Aread(attribute, H5T_NATIVE_INT64, &value), path_, name);
  return value;
}

void Hdf5File::set_attribute(const char* name, std::int64_t value) {
  const Hdf5Lock lock;
  const Hdf5Handle space(H5Screate(H5S_SCALAR));
  const Hdf5Handle attribute(
      writing(H5Acreate2(file_, name, H5T_STD_I64LE, space, H5P_DEFAULT, H5P_DEFAULT), path_));
  writing(H5Awrite(attribute, H5T_NATIVE_INT64, &value), path_);
}

void Hdf5File::close() {
  const Hdf5Lock lock;
  writing(H5Fclose(file_.release()), path_);
}

}  // namespace trainer
