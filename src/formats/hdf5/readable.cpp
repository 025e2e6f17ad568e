// The library reads whatever is absent as a fill value, and reports nothing: chunks that were never
// written, the end of a raw file, a virtual array's sources. This looks for all of those first.

#include <algorithm>
#include <climits>
#include <map>

#include "formats/hdf5/library.h"
#include "formats/hdf5/mapping.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

void require_filters(hid_t creation, const std::string& subject) {
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 64> filter{};
    const H5Z_filter_t id = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr,
                                           filter.size() - 1, filter.data(), nullptr);
    if (H5Zfilter_avail(id) > 0) continue;
    throw InputError(fmt::format("{} is compressed with {}, which this HDF5 cannot read.", subject,
                                 in_quotes(filter.data())),
                     "Save it with gzip or LZF or without compression, or set HDF5_PLUGIN_PATH.");
  }
}

[[noreturn]] void refuse_unwritten(const std::string& subject, std::int64_t row) {
  throw InputError(
      fmt::format("{} was created, but nothing was ever written to its sample {}.", subject, row),
      "Write all of its samples, or resize it to those that are written. If the rest are meant to "
      "be 0, create it with chunks=True and fillvalue=0.");
}

bool has_chunk_in_row(hid_t dataset, std::vector<hsize_t> corner, const Shape& shape,
                      const Shape& chunk, const Hdf5Array::Tick& tick) {
  while (true) {
    tick();
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(dataset, corner.data(), &bytes) >= 0 && bytes > 0) return true;
    std::size_t axis = shape.size() - 1;
    for (; axis > 0; corner[axis--] = 0) {
      corner[axis] += chunk[axis];
      if (corner[axis] < static_cast<hsize_t>(shape[axis])) break;
    }
    if (axis == 0) return false;
  }
}

/// The samples before the first of which nothing was written. A mask may well be written only
/// where its objects are, and a fill value that was chosen says that gaps are meant.
std::int64_t written_rows_of(const Hdf5Array& array, hid_t creation, const Hdf5Array::Tick& tick) {
  const Shape& shape = array.shape();
  if (element_count(shape) == 0) return shape[0];
  const std::optional<Shape> chunk = array.chunk();
  H5D_fill_value_t fill{};
  H5Pfill_value_defined(creation, &fill);
  if (chunk && fill == H5D_FILL_VALUE_USER_DEFINED) return shape[0];
  H5D_space_status_t status{};
  H5Dget_space_status(array.handle(), &status);
  if (status == H5D_SPACE_STATUS_NOT_ALLOCATED) return 0;
  if (!chunk) return shape[0];

  Shape counts = shape;
  for (std::size_t i = 0; i < shape.size(); ++i) counts[i] = (shape[i] - 1) / (*chunk)[i] + 1;
  hsize_t stored = 0;
  H5Dget_num_chunks(array.handle(), Hdf5Handle(H5Dget_space(array.handle())), &stored);
  if (stored >= static_cast<hsize_t>(element_count(counts))) return shape[0];
  if (element_count(without_batch(shape)) > kMaxElements) return shape[0];  // Refused by its size.
  std::vector<hsize_t> corner(shape.size());
  for (std::int64_t row = 0; row < shape[0]; row += chunk->front()) {
    corner[0] = row;
    if (!has_chunk_in_row(array.handle(), corner, shape, *chunk, tick)) return row;
  }
  return shape[0];
}

std::vector<Path> raw_files_of(const Hdf5Array& array, hid_t creation, const std::string& subject) {
  std::array<char, PATH_MAX> prefix{}, name{};
  H5Pget_efile_prefix(Hdf5Handle(H5Dget_access_plist(array.handle())), prefix.data(),
                      prefix.size());
  std::uint64_t left = H5Dget_storage_size(array.handle());
  std::vector<Path> files;
  for (int i = 0; i < H5Pget_external_count(creation) && left > 0; ++i) {
    off_t offset = 0;
    hsize_t room = 0;
    H5Pget_external(creation, i, name.size() - 1, name.data(), &offset, &room);
    const Path& file = files.emplace_back(Path(prefix.data()) / name.data());
    const std::uint64_t bytes = std::min<std::uint64_t>(left, room);
    std::error_code missing;
    if (const std::uintmax_t size = fs::file_size(file, missing);
        missing || size < offset + bytes) {
      throw InputError(fmt::format("{} has its values in {}, which is {}.", subject, file.string(),
                                   missing ? "missing" : "cut short"),
                       "Copy that file too, whole.");
    }
    left -= bytes;
  }
  return files;
}

/// The places where the library looks, in its order.
std::optional<Path> find_virtual_source(Path name, const Path& holder) {
  if (name == ".") return holder;
  std::error_code missing;
  if (name.is_absolute() && fs::exists(name, missing)) return name;
  if (name.is_absolute()) name = name.filename();
  std::vector<Path> folders;
  for (const std::string& prefix : split(environment("HDF5_VDS_PREFIX").value_or(""), ':')) {
    constexpr std::string_view kOrigin = "${ORIGIN}";
    if (prefix.empty()) continue;
    folders.emplace_back(prefix.starts_with(kOrigin)
                             ? (holder.parent_path() / ".").string() + prefix.substr(kOrigin.size())
                             : prefix);
  }
  folders.insert(folders.end(),
                 {holder.parent_path(), "", fs::canonical(holder, missing).parent_path()});
  for (const Path& folder : folders) {
    if (fs::exists(folder / name, missing)) return folder / name;
  }
  return std::nullopt;
}

class StorageInspector {
 public:
  struct Findings {
    Shape shape;
    NumberFormat format;
    std::int64_t written_rows = 0;
    std::vector<Hdf5Array::Piece> pieces;
  };

  explicit StorageInspector(const Hdf5Array::Tick& tick) : tick_(tick) {}

  Findings inspect(const Hdf5Array& array, const std::string& subject) {
    const Hdf5Handle creation(H5Dget_create_plist(array.handle()));
    require_filters(creation, subject);
    Findings found{array.shape(), array.format(), array.shape()[0]};
    if (H5Pget_layout(creation) == H5D_VIRTUAL) {
      inspect_virtual(array, creation, subject, found);
    } else if (H5Pget_external_count(creation) > 0) {
      found.pieces.push_back({0, array.shape()[0], raw_files_of(array, creation, subject)});
    } else {
      found.written_rows = written_rows_of(array, creation, tick_);
    }
    return found;
  }

 private:
  void inspect_virtual(const Hdf5Array& array, hid_t creation, const std::string& subject,
                       Findings& found) {
    constexpr int kDeepest = 16;
    if (++depth_ > kDeepest) {
      throw InputError(
          fmt::format("{} is virtual, and its sources lead in a circle or through more than {} "
                      "virtual arrays.",
                      subject, kDeepest),
          "Map it to arrays that hold their values themselves.");
    }
    const Hdf5Mappings mappings = mappings_of(creation, array.shape());
    for (const Hdf5Mapping& mapping : mappings.all) {
      tick_();
      found.pieces.push_back(follow(mapping, array.file(), found, subject));
    }
    if (mappings.first_unmapped_row) {
      throw InputError(fmt::format("{} is virtual, and its sources do not fill its sample {}.",
                                   subject, *mappings.first_unmapped_row),
                       "Map every part of it to a source, or give the folder of the sources.");
    }
    --depth_;
  }

  Hdf5Array::Piece follow(const Hdf5Mapping& mapping, const Path& holder, const Findings& own,
                          const std::string& subject) {
    const auto refusal = [&](const std::string& source, const std::string& fault,
                             const char* remedy) {
      return InputError(fmt::format("{} takes its samples from {}, {}.", subject, source, fault),
                        remedy);
    };
    constexpr const char* kMend = "Restore that file, or make the virtual array again.";
    const std::optional<Path> file = find_virtual_source(mapping.file, holder);
    if (!file) throw refusal(mapping.file, "which is missing", "Copy that file too.");
    const std::string source = fmt::format("{} in {}", in_quotes(mapping.array), file->string());
    if (!inspected_.contains(source)) {
      const std::optional<Hdf5Array> array = Hdf5File::open(*file, 0).find_array(mapping.array);
      if (!array) throw refusal(file->string(), "which has no " + in_quotes(mapping.array), kMend);
      Findings found = inspect(*array, source);
      inspected_[source] = std::move(found);
    }
    const Findings& found = inspected_.at(source);
    const std::optional<Hdf5Mapping::Rows> rows = mapping.rows_in(found.shape);
    if (!rows) {
      throw refusal(source,
                    fmt::format("whose shape {} is not what was mapped", to_string(found.shape)),
                    kMend);
    }
    if (rows->end > found.written_rows) refuse_unwritten(source, found.written_rows);

    Hdf5Array::Piece piece{mapping.rows.first, mapping.rows.end, {*file}};
    for (const Hdf5Array::Piece& deeper : found.pieces) {
      piece.files.insert(piece.files.end(), deeper.files.begin(), deeper.files.end());
    }
    const auto is_run = [&](const Hdf5Mapping::Rows& run) {
      return (run.end - run.first) * element_count(without_batch(own.shape)) == mapping.values;
    };
    if (is_run(mapping.rows) && is_run(*rows) && found.format.kind == own.format.kind &&
        found.format.bytes == own.format.bytes &&
        without_batch(found.shape) == without_batch(own.shape)) {
      piece.array = mapping.array;
      piece.first_there = rows->first;
    }
    return piece;
  }

  const Hdf5Array::Tick& tick_;
  int depth_ = 0;
  std::map<std::string, Findings> inspected_;
};

}  // namespace

std::vector<Hdf5Array::Piece> Hdf5Array::require_readable(const Tick& tick) const {
  const Hdf5Lock lock;
  const std::string subject = fmt::format("{} in {}", in_quotes(name_), path_.string());
  StorageInspector::Findings found = StorageInspector(tick).inspect(*this, subject);
  if (found.written_rows < shape_[0]) refuse_unwritten(subject, found.written_rows);
  return std::move(found.pieces);
}

}  // namespace trainer
