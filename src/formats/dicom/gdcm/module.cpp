// The module that holds all calls into GDCM.

#include <gdcmImageReader.h>
#include <gdcmSequenceOfItems.h>
#include <gdcmTrace.h>

#include <algorithm>
#include <bit>
#include <sstream>

#include "base/text.h"
#include "formats/dicom/codec.h"

namespace trainer {
namespace {

using gdcm::DataSet;
using gdcm::Tag;
using Colours = gdcm::PhotometricInterpretation;

const Tag kPixelData(0x7FE0, 0x10);

std::string_view bytes_of(const DataSet& set, const Tag& tag) {
  const gdcm::ByteValue* value =
      set.FindDataElement(tag) ? set.GetDataElement(tag).GetByteValue() : nullptr;
  return value ? std::string_view(value->GetPointer(), value->GetLength()) : std::string_view();
}

/// Of a decimal or an integer string.
std::vector<double> numbers_of(const DataSet& set, const Tag& tag) {
  const std::string_view text = bytes_of(set, tag);
  std::vector<double> numbers;
  for (const std::string& word : split(text.substr(0, text.find('\0')), '\\')) {
    const std::optional<double> number = parse_number(word.substr(word.starts_with('+') ? 1 : 0));
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

std::int64_t short_of(const DataSet& set, const Tag& tag) {
  const std::string_view bytes = bytes_of(set, tag);
  return bytes.size() == 2 ? std::bit_cast<std::uint16_t>(std::array{bytes[0], bytes[1]}) : 0;
}

/// The items of a sequence.
std::vector<DataSet> items_of(const DataSet& set, const Tag& tag) {
  std::vector<DataSet> items;
  if (!set.FindDataElement(tag)) return items;
  const gdcm::SmartPointer<gdcm::SequenceOfItems> sequence = set.GetDataElement(tag).GetValueAsSQ();
  for (std::size_t i = 1; sequence && i <= sequence->GetNumberOfItems(); ++i) {
    items.push_back(sequence->GetItem(i).GetNestedDataSet());
  }
  return items;
}

/// An enhanced file keeps in functional groups what a plain one has at its top. `groups` are the
/// frame's own and the shared ones, or null.
DicomSlice slice_of(const DataSet& top, const std::array<const DataSet*, 2>& groups) {
  const auto find = [&](const Tag& group, const Tag& tag) {
    for (const DataSet* set : groups) {
      const std::vector<DataSet> items = set ? items_of(*set, group) : std::vector<DataSet>{};
      if (!items.empty() && items[0].FindDataElement(tag)) return numbers_of(items[0], tag);
    }
    return numbers_of(top, tag);
  };
  const Tag measures(0x28, 0x9110), rescaling(0x28, 0x9145);
  const std::vector<double> slope = find(rescaling, {0x28, 0x1053}),
                            intercept = find(rescaling, {0x28, 0x1052});
  const std::vector<double> between = find(measures, {0x18, 0x88});
  return {.series = std::string(bytes_of(top, {0x20, 0xE})),

          .position = find({0x20, 0x9113}, {0x20, 0x32}),
          .orientation = find({0x20, 0x9116}, {0x20, 0x37}),
          .pixel_size = find(measures, {0x28, 0x30}),
          .thickness = between.empty() ? find(measures, {0x18, 0x50}) : between,
          .number = numbers_of(top, {0x20, 0x13}),
          .slope = slope.empty() ? 1 : slope[0],
          .intercept = intercept.empty() ? 0 : intercept[0],
          .signed_bits =
              static_cast<int>(short_of(top, {0x28, 0x103}) * short_of(top, {0x28, 0x101}) % 64)};
}

DicomHeader header_of(const DataSet& top) {
  constexpr double kMostFrames = 1 << 16;
  const Shape shape{short_of(top, {0x28, 0x10}), short_of(top, {0x28, 0x11}),
                    std::max<std::int64_t>(short_of(top, {0x28, 2}), 1)};
  if (element_count(shape) == 0) return {};
  if (top.FindDataElement(Tag(0x28, 0x3000))) return {.unsupported = "a modality lookup table"};
  const std::vector<double> stated = numbers_of(top, {0x28, 8});
  if (!stated.empty() && stated[0] > kMostFrames) return {.unsupported = "more than 65,536 frames"};
  const auto frames = static_cast<std::size_t>(stated.empty() ? 1 : std::max(stated[0], 1.0));
  const std::vector<DataSet> shared = items_of(top, {0x5200, 0x9229}),
                             own = items_of(top, {0x5200, 0x9230});
  DicomHeader header;
  for (std::size_t frame = 0; frame < frames; ++frame) {
    header.slices.push_back(slice_of(top, {frame < own.size() ? &own[frame] : nullptr,
                                           shared.empty() ? nullptr : shared.data()}));
    header.slices.back().frame = frame;
    header.slices.back().shape = shape;
  }
  return header;
}

/// GDCM fills what a file lacks at its end with zeros, and says nothing.
bool is_cut_short(std::string_view bytes, const gdcm::Image& image) {
  if (image.GetTransferSyntax().IsEncoded()) return false;  // Inflating it would have failed.
  const gdcm::ByteValue* plain = image.GetDataElement().GetByteValue();
  if (!plain) return bytes.rfind("\xFE\xFF\xDD\xE0") == std::string_view::npos;
  std::istringstream stream{std::string(bytes)};
  gdcm::Reader reader;
  reader.SetStream(stream);
  return !reader.ReadUpToTag(kPixelData, {kPixelData}) ||
         reader.GetStreamCurrentPosition() + plain->GetLength() > bytes.size();
}

std::string unsupported_in(const gdcm::Image& image) {
  if (image.GetPhotometricInterpretation() == Colours::PALETTE_COLOR) return "a palette";
  // GDCM mixes up the bytes of deep colours, and those of 32 bits in big-endian files.
  const unsigned bits = image.GetPixelFormat().GetBitsAllocated();
  const bool is_grey = image.GetPixelFormat().GetSamplesPerPixel() == 1;
  const bool is_swapped = image.GetTransferSyntax() == gdcm::TransferSyntax::ExplicitVRBigEndian;
  if (bits == 8 || (is_grey && (bits == 16 || (bits == 32 && !is_swapped)))) return "";
  return (is_grey ? "values of " : "colours of ") + counted(bits, "bit");
}

class GdcmCodec : public DicomCodec {
 public:
  GdcmCodec() {
    gdcm::Trace::WarningOff();
    gdcm::Trace::ErrorOff();
  }

  std::optional<DicomHeader> read_header(std::istream& stream) const override {
    gdcm::Reader reader;
    stream.exceptions(std::ios::failbit);
    reader.SetStream(stream);
    if (!reader.ReadUpToTag(kPixelData, {kPixelData})) return std::nullopt;
    return header_of(reader.GetFile().GetDataSet());
  }

  std::optional<DicomPixels> read_pixels(std::string_view file, std::int64_t count) const override {
    std::istringstream stream{std::string(file)};
    gdcm::ImageReader reader;
    reader.SetStream(stream);
    if (!reader.Read() || is_cut_short(file, reader.GetImage())) return std::nullopt;
    const gdcm::Image& image = reader.GetImage();
    const gdcm::PixelFormat& pixel = image.GetPixelFormat();
    const Colours::PIType colours = image.GetPhotometricInterpretation();
    using enum NumberFormat::Kind;
    DicomPixels pixels{
        .format = {pixel.GetPixelRepresentation() == 0 ? unsigned_integer : signed_integer,
                   pixel.GetBitsAllocated() / 8U},
        .is_luma = colours == Colours::YBR_FULL || colours == Colours::YBR_FULL_422,
        .is_planar = image.GetPlanarConfiguration() == 1,
        .unsupported = unsupported_in(image)};
    if (!pixels.unsupported.empty()) return pixels;
    const std::size_t size = count * pixels.format.bytes;
    const gdcm::ByteValue* plain = image.GetDataElement().GetByteValue();
    const std::size_t stored = colours == Colours::YBR_FULL_422 ? size / 3 * 2 : size;
    if (image.GetBufferLength() != size || (plain && plain->GetLength() < stored)) {
      return std::nullopt;
    }
    pixels.bytes.resize(size);
    if (!image.GetBuffer(reinterpret_cast<char*>(pixels.bytes.data()))) return std::nullopt;
    return pixels;
  }
};

}  // namespace
}  // namespace trainer

const trainer::DicomCodec* trainer_dicom_codec() {
  static const trainer::GdcmCodec kCodec;
  return &kCodec;
}
