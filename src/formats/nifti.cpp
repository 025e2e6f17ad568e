#include "formats/nifti.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/byte_order.h"
#include "formats/gzip.h"

namespace trainer {
namespace {

/// Where the fields lie. NIfTI-2 has the same ones as NIfTI-1, but wider and in another order.
struct Offsets {
  std::size_t length, magic, datatype, dim, pixdim, vox_offset, scl_slope, cal_max, intent_code,
      qform_code, quatern, srow;
};
constexpr Offsets kVersion1{348, 344, 70, 40, 76, 108, 112, 124, 68, 252, 256, 280};
constexpr Offsets kVersion2{540, 4, 12, 16, 104, 168, 176, 192, 504, 344, 352, 400};
constexpr std::size_t kNiftiMaxRank = 7;
constexpr std::size_t kExtensionFlagBytes = 4;

struct Layout {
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
  bool has_qform() const { return form_code(0) > 0; }
  bool has_sform() const { return form_code(1) > 0; }
  int form_code(std::size_t i) const {
    return wide() ? fields.at<std::int32_t>(at.qform_code + 4 * i)
                  : fields.at<std::int16_t>(at.qform_code + 2 * i);
  }
};

std::optional<Layout> layout_of(std::string_view head) {
  for (const Offsets& at : {kVersion1, kVersion2}) {
    for (const std::endian order : {std::endian::little, std::endian::big}) {
      const Fields fields{head, order};
      if (head.size() >= at.length && fields.at<std::uint32_t>(0) == at.length &&
          head.substr(at.magic).starts_with("n+")) {
        return Layout{fields, at};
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
Shape shape_of(const Layout& layout) {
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

NiftiHeader::Affine from_quaternion(const Layout& layout) {
  const auto term = [&](std::size_t i) { return layout.real(layout.at.quatern, i); };
  const double b = term(0), c = term(1), d = term(2);
  const double a = std::sqrt(std::max(0.0, 1 - b * b - c * c - d * d));
  NiftiHeader::Affine affine{
      {{a * a + b * b - c * c - d * d, 2 * (b * c - a * d), 2 * (b * d + a * c), term(3)},
       {2 * (b * c + a * d), a * a + c * c - b * b - d * d, 2 * (c * d - a * b), term(4)},
       {2 * (b * d - a * c), 2 * (c * d + a * b), a * a + d * d - b * b - c * c, term(5)}}};
  for (auto& row : affine) {
    for (std::size_t i = 0; i < 3; ++i) row[i] *= layout.real(layout.at.pixdim, i + 1);
    if (layout.real(layout.at.pixdim) < 0) row[2] = -row[2];
  }
  return affine;
}

std::optional<NiftiHeader::Affine> affine_of(const Layout& layout) {
  if (!layout.has_sform()) {
    return layout.has_qform() ? std::optional(from_quaternion(layout)) : std::nullopt;
  }
  NiftiHeader::Affine affine{};
  for (std::size_t i = 0; i < 12; ++i) affine[i / 4][i % 4] = layout.real(layout.at.srow, i);
  return affine;
}

/// Of the angle between an axis of one volume and an axis of another.
double cosine(const NiftiHeader::Affine& first, std::size_t i, const NiftiHeader::Affine& second,
              std::size_t j) {
  return (first[0][i] * second[0][j] + first[1][i] * second[1][j] + first[2][i] * second[2][j]) /
         std::hypot(first[0][i], first[1][i], first[2][i]) /
         std::hypot(second[0][j], second[1][j], second[2][j]);
}

}  // namespace

bool NiftiHeader::has_signature(std::string_view head) { return layout_of(head).has_value(); }

NiftiHeader NiftiHeader::parse(std::string_view head, const std::string& name) {
  const auto refusal = [&](const char* cause) {
    return InputError(fmt::format("{} {}.", name, cause),
                      "Export it again, as a volume of real numbers with at most four axes.");
  };
  const std::optional<Layout> layout = layout_of(head);
  if (!layout) throw refusal("has no NIfTI header");
  const Offsets& at = layout->at;
  const auto format = format_of(layout->fields.at<std::int16_t>(at.datatype));
  if (!format) throw refusal("holds complex numbers, colours or an unknown type");

  NiftiHeader header{.shape = shape_of(*layout),
                     .format = *format,
                     .affine = affine_of(*layout),
                     .stored = std::string(head.substr(0, at.length))};
  if (header.shape.empty()) throw refusal("has an impossible size, or too many axes");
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

std::string NiftiHeader::for_labels(const Shape& labels, std::size_t bytes_each) const {
  const Layout layout = layout_of(stored).value();
  const Offsets& at = layout.at;
  std::string header = stored + std::string(kExtensionFlagBytes, '\0');
  const auto put = [&]<class Number>(std::size_t offset, Number number) {
    auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
    if (layout.fields.order != std::endian::native) std::ranges::reverse(bytes);
    std::ranges::copy(bytes, &header[offset]);
  };
  const auto put_fields = [&]<class Size, class Real, class Offset>(Size, Real, Offset) {
    const std::size_t rank = labels.size() - (labels.back() == 1 ? 1 : 0);
    put(at.dim, static_cast<Size>(rank));
    for (std::size_t i = 0; i < kNiftiMaxRank; ++i) {
      put(at.dim + sizeof(Size) * (i + 1), static_cast<Size>(i < rank ? labels[i] : 1));
    }
    put(at.vox_offset, static_cast<Offset>(header.size()));
    // No scaling, no range for display, and no statistical meaning.
    std::fill_n(&header[at.scl_slope], 2 * sizeof(Real), '\0');
    put(at.scl_slope, Real{1});
    std::fill_n(&header[at.cal_max], 2 * sizeof(Real), '\0');
    std::fill_n(&header[at.intent_code], sizeof(Real) / 2, '\0');
  };
  if (layout.wide()) {
    put_fields(std::int64_t{}, double{}, std::int64_t{});
  } else {
    put_fields(std::int16_t{}, float{}, float{});
  }
  put(at.datatype, static_cast<std::int16_t>(bytes_each == 1 ? 2 : 512));
  put(at.datatype + 2, static_cast<std::int16_t>(8 * bytes_each));
  return header;
}

std::optional<AxisOrder> turn_onto(const NiftiHeader& mask, const NiftiHeader& image) {
  if (!mask.affine || !image.affine || mask.shape.size() != image.shape.size()) return AxisOrder{};
  constexpr double kParallel = 0.9998;  // About one degree.
  const std::size_t axes = image.shape.size() - 1;
  AxisOrder order;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    for (std::size_t from = 0; from < axes && order.size() == axis; ++from) {
      const double along = cosine(*image.affine, axis, *mask.affine, from);
      if (std::abs(along) > kParallel && std::ranges::count(order, from, &AxisOrigin::axis) == 0) {
        order.push_back({from, along < 0});
      }
    }
  }
  return order.size() == axes ? std::optional(order) : std::nullopt;
}

}  // namespace trainer
