#include "formats/images/nifti.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/byte_order.h"
#include "formats/gzip.h"

namespace trainer {
namespace {

using namespace std::string_view_literals;

/// Where the fields lie. NIfTI-2 has the same ones as NIfTI-1, but wider and in another order.
struct Offsets {
  std::size_t length, magic, datatype, dim, pixdim, vox_offset, scl_slope, xyzt_units, qform_code,
      quatern, srow;
};
constexpr Offsets kVersion1{348, 344, 70, 40, 76, 108, 112, 123, 252, 256, 280};
constexpr Offsets kVersion2{540, 4, 12, 16, 104, 168, 176, 500, 344, 352, 400};
constexpr std::size_t kNiftiMaxRank = 7;
constexpr std::size_t kExtensionFlagBytes = 4;

struct NiftiLayout {
  Fields fields;
  Offsets at;

  bool wide() const { return at.length == kVersion2.length; }
  double real(std::size_t offset, std::size_t i = 0) const {
    return wide() ? fields.at<double>(offset + 8 * i) : fields.at<float>(offset + 4 * i);
  }
  std::int64_t dim(std::size_t i) const {
    return wide() ? fields.at<std::int64_t>(at.dim + 8 * i)
                  : fields.at<std::int16_t>(at.dim + 2 * i);
  }
  unsigned unit_of_length() const {
    return (wide() ? fields.at<std::uint32_t>(at.xyzt_units)
                   : fields.at<std::uint8_t>(at.xyzt_units)) &
           7U;
  }
  bool has_qform() const { return form_code(0) > 0; }
  bool has_sform() const { return form_code(1) > 0; }
  int form_code(std::size_t i) const {
    return wide() ? fields.at<std::int32_t>(at.qform_code + 4 * i)
                  : fields.at<std::int16_t>(at.qform_code + 2 * i);
  }
};

std::optional<NiftiLayout> layout_of(std::string_view head) {
  for (const Offsets& at : {kVersion1, kVersion2}) {
    for (const std::endian order : {std::endian::little, std::endian::big}) {
      const Fields fields{head, order};
      if (head.size() >= at.length && fields.at<std::uint32_t>(0) == at.length &&
          head.substr(at.magic).starts_with("n+")) {
        return NiftiLayout{fields, at};
      }
    }
  }
  return std::nullopt;
}

std::optional<NumberFormat> format_of(int datatype) {
  using Kind = NumberFormat::Kind;
  switch (datatype) {
    case 2: return {{Kind::unsigned_integer, 1}};
    case 4: return {{Kind::signed_integer, 2}};
    case 8: return {{Kind::signed_integer, 4}};
    case 16: return {{Kind::floating, 4}};
    case 64: return {{Kind::floating, 8}};
    case 256: return {{Kind::signed_integer, 1}};
    case 512: return {{Kind::unsigned_integer, 2}};
    case 768: return {{Kind::unsigned_integer, 4}};
    case 1024: return {{Kind::signed_integer, 8}};
    case 1280: return {{Kind::unsigned_integer, 8}};
    default: return std::nullopt;
  }
}

/// Empty if it makes no sense. Time, or else the one later axis that is used, gives the channels.
Shape shape_of(const NiftiLayout& layout) {
  const std::int64_t rank = layout.dim(0);
  if (rank < 2 || rank > std::int64_t{kNiftiMaxRank}) return {};
  Shape shape;
  for (std::int64_t axis = 1; axis <= rank; ++axis) {
    if (layout.dim(axis) < 1) return {};
    if (axis <= 3 || layout.dim(axis) > 1) shape.push_back(layout.dim(axis));
  }
  if (shape.size() < 4) shape.push_back(1);
  return shape.size() > 4 ? Shape{} : shape;
}

Affine from_quaternion(const NiftiLayout& layout) {
  const auto term = [&](std::size_t i) { return layout.real(layout.at.quatern, i); };
  const double b = term(0), c = term(1), d = term(2);
  const double a = std::sqrt(std::max(0.0, 1 - b * b - c * c - d * d));
  Affine affine{
      {{a * a + b * b - c * c - d * d, 2 * (b * c - a * d), 2 * (b * d + a * c), term(3)},
       {2 * (b * c + a * d), a * a + c * c - b * b - d * d, 2 * (c * d - a * b), term(4)},
       {2 * (b * d - a * c), 2 * (c * d + a * b), a * a + d * d - b * b - c * c, term(5)}}};
  for (auto& row : affine) {
    for (std::size_t i = 0; i < 3; ++i) row[i] *= layout.real(layout.at.pixdim, i + 1);
    if (layout.real(layout.at.pixdim) < 0) row[2] = -row[2];
  }
  return affine;
}

std::optional<Affine> affine_of(const NiftiLayout& layout) {
  if (!layout.has_sform()) {
    return layout.has_qform() ? std::optional(from_quaternion(layout)) : std::nullopt;
  }
  Affine affine{};
  for (std::size_t i = 0; i < 12; ++i) affine[i / 4][i % 4] = layout.real(layout.at.srow, i);
  return affine;
}

/// Starts from zeros, as free text such as a description can name a patient.
class NiftiHeaderWriter {
 public:
  explicit NiftiHeaderWriter(const NiftiLayout& from)
      : bytes(from.at.length + kExtensionFlagBytes, '\0'), from_(from), at_(from.at) {
    put(0, static_cast<std::uint32_t>(at_.length));
    const std::string_view magic = from.wide() ? "n+2\0\r\n\032\n"sv : "n+1\0"sv;
    bytes.replace(at_.magic, magic.size(), magic);
    if (from.wide()) {
      put(at_.vox_offset, std::int64_t{std::ssize(bytes)});
    } else {
      put_real(at_.vox_offset, 0, static_cast<double>(bytes.size()));
    }
    put_real(at_.scl_slope, 0, 1);
  }

  /// Channels are the fourth axis, also of a single slice.
  void put_shape(Shape shape) {
    if (shape.back() == 1) {
      shape.pop_back();
    } else if (shape.size() == 3) {
      shape.insert(shape.end() - 1, 1);
    }
    shape.insert(shape.begin(), std::ssize(shape));
    shape.resize(kNiftiMaxRank + 1, 1);
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (from_.wide()) {
        put(at_.dim + 8 * i, shape[i]);
      } else {
        put(at_.dim + 2 * i, static_cast<std::int16_t>(shape[i]));
      }
      put_real(at_.pixdim, i, 1);
    }
  }

  void put_type(int bits) {
    constexpr std::array<std::int16_t, 3> kCodes{2, 512, 16};  // Of uint8, uint16 and float32.
    put(at_.datatype, kCodes.at(bits / 16));
    put(at_.datatype + 2, static_cast<std::int16_t>(bits));
  }

  void put_geometry(Placement placement) {
    placement.resize(3);
    if (from_.wide()) {
      put(at_.xyzt_units, from_.unit_of_length());
      put(at_.qform_code, from_.form_code(0));
      put(at_.qform_code + 4, from_.form_code(1));
    } else {
      bytes[at_.xyzt_units] = static_cast<char>(from_.unit_of_length());
      put(at_.qform_code, static_cast<std::int16_t>(from_.form_code(0)));
      put(at_.qform_code + 2, static_cast<std::int16_t>(from_.form_code(1)));
    }
    put_real(at_.pixdim, 0, from_.real(at_.pixdim));
    const Affine qform = from_quaternion(from_);
    for (std::size_t row = 0; row < 3; ++row) {
      put_real(at_.pixdim, row + 1, from_.real(at_.pixdim, row + 1) * placement[row].step);
      put_real(at_.quatern, row, from_.real(at_.quatern, row));
      double q_offset = qform[row][3], s_offset = from_.real(at_.srow, 4 * row + 3);
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const double along = from_.real(at_.srow, 4 * row + axis);
        put_real(at_.srow, 4 * row + axis, along * placement[axis].step);
        s_offset += along * placement[axis].first;
        q_offset += qform[row][axis] * placement[axis].first;
      }
      put_real(at_.srow, 4 * row + 3, s_offset);
      put_real(at_.quatern, row + 3, q_offset);
    }
  }

  /// As a scanner's coordinates in millimetres, in a header of version 1.
  void put_grid(const Affine& grid) {
    bytes[at_.xyzt_units] = 2;
    put(at_.qform_code + 2, std::int16_t{1});
    put_real(at_.pixdim, 0, 1);
    for (std::size_t i = 0; i < 12; ++i) put_real(at_.srow, i, grid[i / 4][i % 4]);
    for (std::size_t i = 0; i < 3; ++i) {
      put_real(at_.pixdim, i + 1, std::hypot(grid[0][i], grid[1][i], grid[2][i]));
    }
  }

  std::string bytes;

 private:
  template <class Number>
  void put(std::size_t offset, Number number) {
    auto field = std::bit_cast<std::array<char, sizeof number>>(number);
    if (from_.fields.order != std::endian::native) std::ranges::reverse(field);
    std::ranges::copy(field, &bytes[offset]);
  }

  void put_real(std::size_t offset, std::size_t i, double value) {
    from_.wide() ? put(offset + 8 * i, value) : put(offset + 4 * i, static_cast<float>(value));
  }

  const NiftiLayout& from_;
  const Offsets& at_;
};

}  // namespace

bool NiftiHeader::has_signature(std::string_view head) { return layout_of(head).has_value(); }

NiftiHeader NiftiHeader::parse(std::string_view head, const std::string& name) {
  const auto refusal = [&](const char* cause) {
    return InputError(fmt::format("{} {}.", name, cause),
                      "Export it again, as a volume of real numbers with at most four axes.");
  };
  const std::optional<NiftiLayout> layout = layout_of(head);
  if (!layout) throw refusal("has no NIfTI header");
  const Offsets& at = layout->at;
  const auto format = format_of(layout->fields.at<std::int16_t>(at.datatype));
  if (!format) throw refusal("holds complex numbers, colours or an unknown type");

  NiftiHeader header{.shape = shape_of(*layout),
                     .format = *format,
                     .affine = affine_of(*layout),
                     .stored = std::string(head.substr(0, at.length))};
  if (header.shape.empty()) throw refusal("has an impossible size, or too many axes");
  for (std::size_t i = 0; i < 3; ++i) {
    header.pixel_size[i] = std::abs(layout->real(at.pixdim, i + 1));
  }
  constexpr std::array kMillimetres{1.0, 1e3, 1.0, 1e-3};  // Unknown, metres, millimetres, microns.
  header.millimetres = kMillimetres[layout->unit_of_length() % 4];
  header.format.big_endian = layout->fields.order == std::endian::big;

  constexpr double kMaxExtensionBytes = 1U << 28U;
  const double offset = layout->wide()
                            ? static_cast<double>(layout->fields.at<std::int64_t>(at.vox_offset))
                            : layout->real(at.vox_offset);
  if (std::isnan(offset) || offset < 0 || offset > kMaxExtensionBytes) {
    throw refusal("puts its values at an impossible place");
  }
  header.values_at = std::max(static_cast<std::size_t>(offset), at.length + kExtensionFlagBytes);

  const double slope = layout->real(at.scl_slope), intercept = layout->real(at.scl_slope, 1);
  if (slope != 0 && std::isfinite(slope)) {
    header.slope = slope;
    header.intercept = std::isfinite(intercept) ? intercept : 0;
  }
  return header;
}

std::optional<NiftiHeader> NiftiHeader::of_file(const Path& path) {
  const std::string head = inflated_head(File::open(path), kMaxBytes);
  if (!has_signature(head)) return std::nullopt;
  return parse(head, path.string());
}

NiftiHeader NiftiHeader::on_grid(const Affine& grid) {
  const NiftiLayout plain{{"", std::endian::little}, kVersion1};
  NiftiHeaderWriter header(plain);
  header.put_grid(grid);
  return {.affine = grid, .stored = header.bytes};
}

std::string NiftiHeader::for_result(const Shape& result, int bits,
                                    const Placement& placement) const {
  const NiftiLayout from = layout_of(stored).value();
  NiftiHeaderWriter header(from);
  header.put_shape(result);
  header.put_type(bits);
  header.put_geometry(placement);
  return header.bytes;
}

}  // namespace trainer
