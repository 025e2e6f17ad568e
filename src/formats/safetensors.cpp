// The length of a JSON header as eight bytes, the header, and then the arrays without gaps.

#include "formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <bit>

#include "formats/byte_order.h"

namespace trainer {

static_assert(std::endian::native == std::endian::little);

void write_safetensors(const Path& path, const std::vector<NamedArray>& arrays,
                       const std::string& layout,
                       const std::map<std::string, std::string>& metadata) {
  using Json = nlohmann::ordered_json;
  Json header{{"__metadata__", {{"producer", "trainer"}, {"layout", layout}}}};
  for (const auto& [key, text] : metadata) header["__metadata__"][key] = text;
  const auto bytes_of = [](const NamedArray& array) {
    return array.other.type.empty() ? raw_bytes(array.values) : array.other.bytes;
  };
  std::size_t offset = 0;
  for (const NamedArray& array : arrays) {
    const std::size_t end = offset + bytes_of(array).size();
    header[array.name] = {{"dtype", array.other.type.empty() ? "F32" : array.other.type},
                          {"shape", array.shape},
                          {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();

  File file = File::create(path);
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(text);
  for (const NamedArray& array : arrays) file.write(bytes_of(array));
}

}  // namespace trainer
