#include <sys/stat.h>

#include <array>

#include "base/error.h"
#include "data/sources/digest.h"
#include "data/sources/source.h"
#include "formats/byte_order.h"
#include "formats/dicom/dicom.h"
#include "formats/images/image.h"

namespace trainer {

bool Array::try_read(std::int64_t index, const ReadHint& hint, Sample& sample) const {
  try {
    read(index, hint, sample);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void Array::read_floats(std::int64_t first, std::int64_t count, float* values) const {
  Sample sample;
  for (std::int64_t index = first; index < first + count; ++index) {
    read(index, {}, sample);
    sample.to_floats(values);
    values += sample.size();
  }
}

std::uint64_t Array::decoding_bytes(std::int64_t index, std::uint64_t decoded) const {
  const Path own = file(index);
  try {
    return decoded + (own.empty() ? 0 : bytes_held_to_decode(File::open(own)));
  } catch (const InputError&) {
    return decoded;  // It is named, or skipped, when it is read.
  }
}

std::optional<std::uint64_t> Array::stamp(std::int64_t index) const {
  return file_stamp(file(index));
}

std::optional<Pose> Array::pose(std::int64_t index) const {
  const Path path = file(index);
  return path.empty() ? std::nullopt : std::optional(pose_of(path));
}

std::optional<std::uint64_t> Array::digest(std::int64_t index) const {
  const Path own = file(index);
  if (std::error_code missing; !std::filesystem::is_directory(own, missing)) {
    return digest_of_file(own);
  }
  // Of a DICOM series, whatever its files are called.
  std::uint64_t sum = 0;
  for (const Path& slice : files_of_series(own)) sum += digest_of_file(slice).value_or(0);
  return sum;
}

std::optional<std::uint64_t> file_stamp(const Path& path) {
  struct stat status {};
  if (path.empty() || ::stat(path.c_str(), &status) != 0) return std::nullopt;
  // The time of the last change of status notices a file that was replaced with its date kept.
  const std::array<std::int64_t, 5> facts{status.st_size, status.st_mtim.tv_sec,
                                          status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                                          status.st_ctim.tv_nsec};
  std::optional stamp = stable_hash(raw_bytes(facts), stable_hash(path.native()));
  for (const Path& slice : S_ISDIR(status.st_mode) ? files_of_series(path) : std::vector<Path>{}) {
    stamp = joint_stamp(file_stamp(slice), stamp);
  }
  return stamp;
}

std::optional<std::uint64_t> joint_stamp(std::optional<std::uint64_t> one,
                                         std::optional<std::uint64_t> other) {
  if (!one || !other) return std::nullopt;
  return stable_hash(std::to_string(*one), *other);
}

}  // namespace trainer
