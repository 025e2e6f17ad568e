// Each record is a length, a checksum, an Event of TensorFlow's event.proto, and its checksum. The
// dozen fields that are needed do not justify a dependency on protobuf and TensorFlow's schemas.

#include "report/tensorboard.h"

#include <fmt/format.h>

#include <array>
#include <chrono>
#include <cstring>

namespace trainer {
namespace {

namespace fs = std::filesystem;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// CRC-32C, masked as TFRecord wants it.
std::string checksum(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      std::uint32_t& crc = table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82f63b78U);
    }
    return table;
  }();
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) crc = (crc >> 8U) ^ kTable[static_cast<std::uint8_t>(crc ^ byte)];
  crc = ~crc;
  return bytes_of<std::uint32_t>(((crc >> 15U) | (crc << 17U)) + 0xa282ead8U);
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7U) bytes += static_cast<char>(number | 128U);
  return bytes + static_cast<char>(number);
}

std::string field(unsigned number, std::int64_t value) {
  return varint(number << 3U) + varint(value);
}
std::string field(unsigned number, double value) {
  return varint(number << 3U | 1U) + bytes_of(value);
}
std::string field(unsigned number, float value) {
  return varint(number << 3U | 5U) + bytes_of(value);
}
std::string field(unsigned number, const std::string& value) {
  return varint(number << 3U | 2U) + varint(value.size()) + value;
}

// Event's fields, Summary's, and its Value's.
constexpr unsigned kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5;
constexpr unsigned kValue = 1;
constexpr unsigned kTag = 1, kScalar = 2, kImage = 4;

/// Of an event that `append` has written.
std::int64_t step_of(std::string_view event) {
  std::uint64_t step = 0;
  const std::string_view bytes =
      event.substr(std::min(event.size(), field(kWallTime, 0.0).size() + 1), 9);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    step |= std::uint64_t{byte & 127U} << (7 * i);
    if (byte < 128) break;
  }
  return static_cast<std::int64_t>(step);
}

/// The whole records from the start, up to that epoch's last.
std::uint64_t bytes_up_to(const File& file, std::int64_t epoch) {
  constexpr std::uint64_t kHead = 12, kTail = 4;
  std::uint64_t end = 0;
  while (end + kHead + kTail <= file.size()) {
    std::uint64_t length = 0;
    file.read_at(end, &length, sizeof length);
    if (length > file.size() - end - kHead - kTail) break;
    std::string event(length + kTail, '\0');
    file.read_at(end + kHead, event.data(), event.size());
    if (!event.ends_with(checksum({event.data(), length})) || step_of(event) > epoch) break;
    end += kHead + length + kTail;
  }
  return end;
}

File open_events(const Path& path, std::int64_t epochs) {
  fs::create_directories(path.parent_path());
  if (fs::exists(path)) {
    fs::resize_file(path, epochs == 0 ? 0 : bytes_up_to(File::open(path), epochs));
  }
  return File::append_to(path);
}

}  // namespace

TensorBoard::TensorBoard(const Path& path, std::int64_t epochs) : file_(open_events(path, epochs)) {
  if (file_.size() == 0) append(0, field(kFileVersion, std::string("brain.Event:2")));
}

void TensorBoard::append(std::int64_t epoch, const std::string& content) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = field(kWallTime, now.count()) + field(kStep, epoch) + content;
  const std::string length = bytes_of<std::uint64_t>(event.size());
  file_.write(length + checksum(length) + event + checksum(event));
}

void TensorBoard::add(std::int64_t epoch, const Scores& scores) {
  std::string values;
  for (const Score& score : scores) {
    values +=
        field(kValue, field(kTag, score.name) + field(kScalar, static_cast<float>(score.value)));
  }
  append(epoch, field(kSummary, values));
}

void TensorBoard::add(std::int64_t epoch, const std::string& tag,
                      const std::vector<Picture>& pictures) {
  constexpr std::int64_t kRgb = 3;
  std::string values;
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    const Picture& picture = pictures[i];
    if (picture.png.empty()) continue;
    const std::string image = field(1, std::int64_t{picture.height}) +
                              field(2, std::int64_t{picture.width}) + field(3, kRgb) +
                              field(4, picture.png);
    values += field(kValue, field(kTag, fmt::format("{}/{:02}", tag, i)) + field(kImage, image));
  }
  if (!values.empty()) append(epoch, field(kSummary, values));
}

}  // namespace trainer
