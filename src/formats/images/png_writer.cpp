#include "formats/images/png_writer.h"

#include <png.h>

#include "base/error.h"

namespace trainer {

std::string encode_rgb_png(std::span<const std::uint8_t> pixels, int width, int height) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  ensure(png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, nullptr) != 0,
         "a picture can be encoded");
  file.resize(size);
  return file;
}

}  // namespace trainer
