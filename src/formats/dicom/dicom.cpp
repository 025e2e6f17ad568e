#include "formats/dicom/dicom.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "formats/axes.h"
#include "formats/dicom/codec.h"
#include "formats/images/decoders.h"

namespace trainer {
namespace {

constexpr std::size_t kDicomPreamble = 128;

/// `label` names a single slice in messages.
std::vector<DicomSlice> read_header(std::istream& stream, const ImageFile& file,
                                    const std::string& label) {
  std::optional<DicomHeader> header = dicom_codec().read_header(stream);
  if (!header) file.refuse_damaged("its header cannot be read");
  if (!header->unsupported.empty()) file.refuse_unsupported(header->unsupported);
  std::vector<DicomSlice>& slices = header->slices;
  if (!slices.empty()) file.require_within_limit(with_batch(std::ssize(slices), slices[0].shape));
  for (DicomSlice& slice : slices) {
    slice.name = slices.size() == 1 ? label : fmt::format("frame {}", slice.frame + 1);
  }
  return std::move(slices);
}

std::vector<DicomSlice> read_header(const Path& path) {
  if (!is_dicom(File::open(path).head(kDicomPreamble + 4))) {
    if (lower_case(path.extension().native()) == ".dcm") {
      ImageFile{{}, path.string()}.refuse_damaged("it does not start as DICOM files do");
    }
    return {};
  }
  std::ifstream stream(path, std::ios::binary);
  return read_header(stream, {{}, path.string()}, path.filename().string());
}

void luma_to_rgb(Sample& image) {
  const std::span<std::uint8_t> values = image.values<std::uint8_t>();
  for (std::size_t i = 0; i < values.size(); i += 3) {
    const double luma = values[i], blue = values[i + 1] - 128.0, red = values[i + 2] - 128.0;
    const std::array rgb{luma + 1.402 * red, luma - 0.344136 * blue - 0.714136 * red,
                         luma + 1.772 * blue};
    for (std::size_t c = 0; c < 3; ++c) {
      values[i + c] = static_cast<std::uint8_t>(std::lround(std::clamp(rgb[c], 0.0, 255.0)));
    }
  }
}

DicomPixels read_pixels(const ImageFile& file, const Shape& shape, std::int64_t frames) {
  std::optional<DicomPixels> pixels =
      dicom_codec().read_pixels(file.bytes, frames * element_count(shape));
  if (!pixels) file.refuse_damaged("it is cut short, or its pixels cannot be decoded");
  if (!pixels->unsupported.empty()) file.refuse_unsupported(pixels->unsupported);
  return *std::move(pixels);
}

/// With the slope and the intercept applied.
void take_slice(const DicomPixels& pixels, const DicomSlice& slice, Sample& image) {
  const Shape& shape = slice.shape;
  pixels.format.to_sample(&pixels.bytes[slice.frame * pixels.format.bytes_of(shape)],
                          pixels.is_planar ? with_batch(shape.back(), without_last(shape)) : shape,
                          image);
  if (pixels.is_planar) move_first_axis_last(image);
  if (pixels.is_luma && image.holds_bytes() && shape.back() == 3) luma_to_rgb(image);
  if (slice.slope == 1 && slice.intercept == 0 && slice.signed_bits == 0) return;
  // GDCM believes a JPEG 2000 stream that calls signed values unsigned.
  const float wrap = std::ldexp(1.0F, slice.signed_bits);
  Sample scaled;
  image.to_floats(scaled.make_floats(shape).data());
  for (float& value : scaled.values<float>()) {
    if (slice.signed_bits > 0 && 2 * value >= wrap) value -= wrap;
    value = static_cast<float>(value * slice.slope + slice.intercept);
  }
  image = std::move(scaled);
}

/// `read` gives one slice. Bytes stay bytes unless a slice is rescaled.
void fill_volume(const std::vector<DicomSlice>& slices, const std::string& name, Sample& volume,
                 const std::function<void(const DicomSlice&, Sample&)>& read) {
  const Shape shape = with_batch(std::ssize(slices), slices[0].shape);
  const ImageFile whole{{}, name};
  whole.require_within_limit(shape);
  const bool is_plain = std::ranges::all_of(
      slices, [](const DicomSlice& one) { return one.slope == 1 && one.intercept == 0; });
  Sample image;
  for (std::size_t i = 0; i < slices.size(); ++i) {
    read(slices[i], image);
    const bool keeps_bytes = is_plain && image.holds_bytes();
    if (i == 0) keeps_bytes ? void(volume.make_bytes(shape)) : void(volume.make_floats(shape));
    if (!volume.holds_bytes()) {
      image.to_floats(&volume.values<float>()[i * image.size()]);
    } else if (image.holds_bytes()) {
      std::ranges::copy(image.values<std::uint8_t>(),
                        &volume.values<std::uint8_t>()[i * image.size()]);
    } else {
      whole.refuse_unsupported("slices of different bit depths");
    }
  }
}

std::vector<DicomSlice> slices_of_file(const ImageFile& file) {
  std::istringstream stream{std::string(file.bytes)};
  std::vector<DicomSlice> slices = read_header(stream, file, file.name);
  if (slices.empty()) {
    throw InputError(file.name + " is a DICOM file without an image.", "Move it out of the data.");
  }
  return slices;
}

std::vector<DicomSlice> slices_of_series(const Path& folder, const std::vector<Path>& files) {
  std::vector<DicomSlice> slices;
  for (std::size_t f = 0; f < files.size(); ++f) {
    const std::vector<DicomSlice> own = read_header(files[f]);
    if (own.size() > 1) {
      throw InputError(
          fmt::format("{} is a volume of its own, among single slices.", files[f].string()),
          "Move it out of the series' folder.");
    }
    if (!own.empty()) slices.emplace_back(own[0]).file = f;
  }
  if (slices.size() > 1) return slices;
  throw InputError(fmt::format("{} holds {}, which makes no volume.", folder.string(),
                               counted(std::ssize(slices), "DICOM slice")),
                   "Copy the whole series into that folder, or remove it.");
}

}  // namespace

bool is_dicom(std::string_view head) {
  return head.substr(std::min(head.size(), kDicomPreamble)).starts_with("DICM");
}

Pose dicom_pose(const ImageFile& file) {
  std::vector<DicomSlice> slices = slices_of_file(file);
  if (slices.size() > 1) return stack_slices(slices, file.name);
  return {.size = without_last(slices[0].shape), .spacing = slices[0].pixel_size};
}

ImageFacts decode_dicom(const ImageFile& file, const ImageRequest& /*request*/, Sample& image) {
  std::vector<DicomSlice> slices = slices_of_file(file);
  const DicomPixels pixels = read_pixels(file, slices[0].shape, std::ssize(slices));
  if (slices.size() == 1) {
    take_slice(pixels, slices[0], image);
    return {};
  }
  stack_slices(slices, file.name);
  fill_volume(slices, file.name, image,
              [&](const DicomSlice& slice, Sample& to) { take_slice(pixels, slice, to); });
  return {.has_bands = true};
}

std::vector<Path> files_of_series(const Path& folder) {
  std::vector<Path> files;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (entry.is_regular_file(unreadable) && !entry.path().filename().native().starts_with('.')) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

bool is_dicom_series(const Path& folder) {
  constexpr std::size_t kMostTried = 8;
  const std::vector<Path> files = files_of_series(folder);
  for (std::size_t f = 0; f < std::min(files.size(), kMostTried); ++f) {
    try {
      if (const std::size_t frames = read_header(files[f]).size(); frames > 0) return frames == 1;
    } catch (const InputError&) {
      continue;  // It is named when the series is read.
    }
  }
  return false;
}

Pose pose_of_series(const Path& folder) {
  std::vector<DicomSlice> slices = slices_of_series(folder, files_of_series(folder));
  return stack_slices(slices, folder.string());
}

ImageFacts read_series(const Path& folder, Sample& volume) {
  const std::vector<Path> files = files_of_series(folder);
  std::vector<DicomSlice> slices = slices_of_series(folder, files);
  stack_slices(slices, folder.string());
  fill_volume(slices, folder.string(), volume, [&](const DicomSlice& slice, Sample& to) {
    const File file = File::open(files[slice.file]);
    take_slice(read_pixels({file.head(file.size()), files[slice.file].string()}, slice.shape, 1),
               slice, to);
  });
  return {.has_bands = true};
}

}  // namespace trainer
