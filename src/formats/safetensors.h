#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/shape.h"

namespace trainer {

struct NamedArray {
  std::string name;
  Shape shape;
  std::span<const float> values;
  /// In place of `values`, for another type than F32.
  struct Other {
    std::string type;
    std::string_view bytes;
  } other{};
};

/// `layout` says whose names and axis orders the arrays have. `metadata` is stored beside it.
void write_safetensors(const Path& path, const std::vector<NamedArray>& arrays,
                       const std::string& layout = "keras",
                       const std::map<std::string, std::string>& metadata = {});

class SafetensorsFile {
 public:
  static constexpr std::uint64_t kMaxHeaderBytes = 16U << 20U;
  static constexpr std::size_t kMaxRank = 8;

  struct Array {
    std::string type;  ///< Such as "F16".
    Shape shape;
    std::uint64_t begin = 0, end = 0;  ///< In the file.
  };

  static bool has_signature(const File& file);
  /// Refuses a file that is damaged or cut short. It reads only the header.
  explicit SafetensorsFile(const Path& path);

  const Path& path() const { return file_.path(); }
  const std::map<std::string, Array>& arrays() const { return arrays_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }
  /// Refuses all types but F32, F16, BF16, F64 and I64.
  void read(const std::string& name, std::span<float> values) const;
  std::string bytes(const std::string& name) const;

 private:
  File file_;
  std::map<std::string, Array> arrays_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace trainer
