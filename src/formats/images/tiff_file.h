#pragma once

#include <tiffio.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"

namespace trainer {

/// A TIFF file, opened with libtiff.
class TiffFile {
 public:
  /// Reads `bytes`, which must outlive it.
  explicit TiffFile(std::string_view bytes);
  /// For a look at the tags of a file on disk.
  explicit TiffFile(const File& file);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  /// Null if it could not be opened.
  TIFF* get() const { return tiff_.get(); }

  /// A tag of the current page, or its default, or else `absent`.
  template <class Value>
  Value tag(std::uint32_t id, Value absent = {}) const {
    TIFFGetFieldDefaulted(get(), id, &absent);
    return absent;
  }

 private:
  std::string_view bytes_;
  toff_t position_ = 0;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// Keeps libtiff from printing, and forgets this thread's last error.
void catch_tiff_errors();
/// Empty if there was none.
const std::string& last_tiff_error();

}  // namespace trainer
