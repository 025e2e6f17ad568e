// The file is in TFRecord's format. A record is a length and an Event, each with its checksum.

#include "report/tensorboard.h"

#include <boost/crc.hpp>
#include <fmt/format.h>

#include <bit>
#include <chrono>

#include "tensorboard.pb.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// CRC-32C, masked as TFRecord wants it.
std::string checksum(std::string_view bytes) {
  boost::crc_optimal<32, 0x1edc6f41, ~0U, ~0U, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes_of(std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8U);
}

void append_event(File& file, std::int64_t epoch, tensorboard::Event& event) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  event.set_wall_time(now.count());
  event.set_step(epoch);
  const std::string bytes = event.SerializeAsString();
  const std::string length = bytes_of<std::uint64_t>(bytes.size());
  file.write(length + checksum(length) + bytes + checksum(bytes));
}

/// The whole records from the start, up to that epoch's last.
std::uint64_t bytes_up_to(const File& file, std::int64_t epoch) {
  constexpr std::uint64_t kHead = 12, kTail = 4;
  std::uint64_t end = 0;
  while (end + kHead + kTail <= file.size()) {
    std::uint64_t length = 0;
    file.read_at(end, &length, sizeof length);
    if (length > file.size() - end - kHead - kTail) break;
    std::string record(length + kTail, '\0');
    file.read_at(end + kHead, record.data(), record.size());
    const std::string bytes = record.substr(0, length);
    tensorboard::Event event;
    const bool is_whole = record.ends_with(checksum(bytes)) && event.ParseFromString(bytes);
    if (!is_whole || event.step() > epoch) break;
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
  if (file_.size() > 0) return;
  tensorboard::Event event;
  event.set_file_version("brain.Event:2");
  append_event(file_, 0, event);
}

void TensorBoard::add(std::int64_t epoch, const Scores& scores) {
  tensorboard::Event event;
  tensorboard::Summary& summary = *event.mutable_summary();
  for (const Score& score : scores) {
    tensorboard::Value& value = *summary.add_values();
    value.set_tag(score.name);
    value.set_scalar(static_cast<float>(score.value));
  }
  append_event(file_, epoch, event);
}

void TensorBoard::add(std::int64_t epoch, const std::string& tag,
                      const std::vector<Picture>& pictures) {
  tensorboard::Event event;
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    if (pictures[i].png.empty()) continue;
    tensorboard::Value& value = *event.mutable_summary()->add_values();
    value.set_tag(fmt::format("{}/{:02}", tag, i));
    tensorboard::Image& image = *value.mutable_image();
    image.set_height(pictures[i].height);
    image.set_width(pictures[i].width);
    image.set_channels(3);
    image.set_png(pictures[i].png);
  }
  if (event.has_summary()) append_event(file_, epoch, event);
}

}  // namespace trainer
