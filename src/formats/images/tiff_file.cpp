#include "formats/images/tiff_file.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <mutex>

namespace trainer {
namespace {

// Before version 4.5, libtiff has only one handler for the whole process.
thread_local std::string last_error;

void on_error(const char* /*module*/, const char* format, va_list arguments) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  last_error = text.data();
  std::ranges::replace(last_error, '\n', ' ');
}

}  // namespace

void catch_tiff_errors() {
  static std::once_flag once;
  std::call_once(once, [] {
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(nullptr);
  });
  last_error.clear();
}

const std::string& last_tiff_error() { return last_error; }

TiffFile::TiffFile(const File& file) {
  catch_tiff_errors();
  tiff_.reset(TIFFOpen(file.path().c_str(), "rm"));
}

TiffFile::TiffFile(std::string_view bytes) : bytes_(bytes) {
  const auto read = [](thandle_t handle, void* to, tmsize_t count) -> tmsize_t {
    auto& self = *static_cast<TiffFile*>(handle);
    const std::size_t got = self.bytes_.copy(static_cast<char*>(to), count,
                                             std::min<toff_t>(self.position_, self.bytes_.size()));
    self.position_ += got;
    return static_cast<tmsize_t>(got);
  };
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
  const auto seek = [](thandle_t handle, toff_t offset, int whence) -> toff_t {
    auto& self = *static_cast<TiffFile*>(handle);
    if (whence != SEEK_CUR) self.position_ = whence == SEEK_END ? self.bytes_.size() : 0;
    return self.position_ += offset;
  };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) -> toff_t {
    return static_cast<TiffFile*>(handle)->bytes_.size();
  };
  catch_tiff_errors();
  tiff_.reset(TIFFClientOpen("TIFF", "rm", this, read, write, seek, close, size, nullptr, nullptr));
}

}  // namespace trainer
