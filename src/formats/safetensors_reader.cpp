#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "formats/number_format.h"
#include "formats/safetensors.h"

namespace trainer {
namespace {

using Json = nlohmann::json;
using Kind = NumberFormat::Kind;

constexpr std::uint64_t kLengthBytes = sizeof(std::uint64_t);

struct Type {
  std::string_view name;
  NumberFormat format;
};

// A BF16 is the upper half of a float, so it is read as an integer first.
constexpr auto kTypes = std::to_array<Type>({{"F32", {Kind::floating, 4}},
                                             {"F16", {Kind::floating, 2}},
                                             {"BF16", {Kind::unsigned_integer, 2}},
                                             {"F64", {Kind::floating, 8}},
                                             {"I64", {Kind::signed_integer, 8}}});

const Type* find_type(std::string_view name) {
  const auto* type = std::ranges::find(kTypes, name, &Type::name);
  return type == kTypes.end() ? nullptr : type;
}

[[noreturn]] void refuse(const File& file, const std::string& fault) {
  throw InputError(
      fmt::format("{} is not a whole .safetensors file: {}.", file.path().string(), fault),
      "It is damaged or cut short. Download or copy it again.");
}

std::uint64_t header_length(const File& file) {
  std::uint64_t length = 0;
  file.read_at(0, &length, sizeof length);
  return length;
}

Json read_header(const File& file, std::uint64_t length) {
  constexpr int kDeepest = 3;  // The sizes in an array's shape.
  if (length > SafetensorsFile::kMaxHeaderBytes) {
    throw InputError(
        fmt::format("{} has a header of {}, but the limit is {}.", file.path().string(),
                    format_bytes(length), format_bytes(SafetensorsFile::kMaxHeaderBytes)),
        "A model needs far less. Check that it is the right file.");
  }
  if (length > file.size() - kLengthBytes) refuse(file, "it ends within its header");
  std::string text(length, ' ');
  file.read_at(kLengthBytes, text.data(), text.size());
  // A first pass, as the parser's own way to watch the depth takes quadratic time.
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    in_string = in_string != (text[at] == '"');
    if (in_string) continue;
    if (text[at] == ']' || text[at] == '}') --depth;
    if ((text[at] == '[' || text[at] == '{') && ++depth > kDeepest) {
      refuse(file, "its header is nested too deeply");
    }
  }
  Json header = Json::parse(text, nullptr, false);
  if (!header.is_object()) refuse(file, "its header is not valid JSON");
  return header;
}

std::optional<Shape> sizes_in(const Json& entry, const char* key, std::size_t most) {
  if (!entry.contains(key) || !entry[key].is_array() || entry[key].size() > most) return {};
  Shape sizes;
  for (const Json& size : entry[key]) {
    if (!size.is_number_unsigned() || size.get<std::uint64_t>() > INT64_MAX) return {};
    sizes.push_back(size.get<std::int64_t>());
  }
  return sizes;
}

SafetensorsFile::Array read_entry(const File& file, const std::string& name, const Json& entry,
                                  std::uint64_t start) {
  const auto shape = sizes_in(entry, "shape", SafetensorsFile::kMaxRank);
  const auto ends = sizes_in(entry, "data_offsets", 2);
  if (!shape || !ends || ends->size() != 2 || ends->front() > ends->back() ||
      !entry.contains("dtype") || !entry["dtype"].is_string()) {
    refuse(file, fmt::format("{} lacks a type, a place, or a shape of at most {} sizes",
                             in_quotes(name), SafetensorsFile::kMaxRank));
  }
  SafetensorsFile::Array array{entry["dtype"].get<std::string>(), *shape, start + ends->front(),
                               start + ends->back()};
  if (array.end > file.size()) refuse(file, "it ends before " + in_quotes(name) + " does");
  const Type* type = find_type(array.type);
  if (type && type->format.bytes_of(array.shape) != array.end - array.begin) {
    refuse(file, "the bytes of " + in_quotes(name) + " are not as many as its shape needs");
  }
  return array;
}

}  // namespace

bool SafetensorsFile::has_signature(const File& file) {
  // No text has zeros where the upper half of the length lies.
  return file.size() > kLengthBytes && header_length(file) <= UINT32_MAX &&
         file.head(kLengthBytes + 1).back() == '{';
}

SafetensorsFile::SafetensorsFile(const Path& path) : file_(File::open(path)) {
  if (!has_signature(file_)) refuse(file_, "it does not start like one");
  const std::uint64_t length = header_length(file_);
  const Json header = read_header(file_, length);
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__") continue;
    arrays_[entry.key()] = read_entry(file_, entry.key(), entry.value(), kLengthBytes + length);
  }
  const Json metadata = header.value("__metadata__", Json::object());
  for (const auto& entry : metadata.items()) {
    if (entry.value().is_string()) metadata_[entry.key()] = entry.value();
  }
}

std::string SafetensorsFile::bytes(const std::string& name) const {
  const Array& array = arrays_.at(name);
  std::string all(array.end - array.begin, '\0');
  file_.read_at(array.begin, all.data(), all.size());
  return all;
}

void SafetensorsFile::read(const std::string& name, std::span<float> values) const {
  const Array& array = arrays_.at(name);
  const Type* type = find_type(array.type);
  if (!type) {
    throw InputError(fmt::format("{} in {} has the type {}.", in_quotes(name), path().string(),
                                 in_quotes(array.type)),
                     "Save it as F32, F16, BF16, F64 or I64.");
  }
  ensure(std::ssize(values) == element_count(array.shape), "an array is read whole");
  std::vector<std::byte> stored(array.end - array.begin);
  file_.read_at(array.begin, stored.data(), stored.size());
  type->format.to_floats(stored.data(), values.data(), values.size());
  if (array.type != "BF16") return;
  for (float& value : values) {
    value = std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16U);
  }
}

}  // namespace trainer
