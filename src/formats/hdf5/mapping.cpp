#include "formats/hdf5/mapping.h"

#include <algorithm>
#include <climits>

#include "formats/hdf5/library.h"

namespace trainer {
namespace {

using Hdf5Sizes = std::vector<hsize_t>;

/// A selection that goes on for as long as its array does, along one axis.
struct EndlessSlab {
  static std::optional<EndlessSlab> of(hid_t space) {
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(space) <= 0) {
      return std::nullopt;
    }
    const Hdf5Sizes zeros(H5Sget_simple_extent_ndims(space));
    EndlessSlab slab{zeros, zeros, zeros, zeros};
    H5Sget_regular_hyperslab(space, slab.start.data(), slab.stride.data(), slab.count.data(),
                             slab.block.data());
    for (; slab.axis < zeros.size(); ++slab.axis) {
      if (slab.block[slab.axis] == H5S_UNLIMITED) {
        slab.stride[slab.axis] = slab.block[slab.axis] = 1;
        return slab;
      }
      if (slab.count[slab.axis] == H5S_UNLIMITED) return slab;
    }
    return std::nullopt;
  }

  hsize_t blocks_within(const Shape& shape) const {
    const auto size = static_cast<hsize_t>(shape[axis]);
    return size <= start[axis] ? 0 : (size - start[axis] - 1) / stride[axis] + 1;
  }

  /// The selection of some of its blocks.
  Hdf5Handle select(hsize_t first, hsize_t blocks, const Shape& shape) const {
    EndlessSlab part = *this;
    part.start[axis] += first * stride[axis];
    part.count[axis] = blocks;
    Hdf5Handle space = space_of(shape);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, part.start.data(), stride.data(), part.count.data(),
                        block.data());
    const Hdf5Sizes origin(shape.size()), size(shape.begin(), shape.end());
    H5Sselect_hyperslab(space, H5S_SELECT_AND, origin.data(), nullptr, size.data(), nullptr);
    return space;
  }

  /// The corners of its first `values`.
  std::pair<Shape, Shape> corners_of(hsize_t values) const {
    Shape end(start.size());
    for (std::size_t i = 0; i < start.size(); ++i) {
      if (i == axis) continue;
      values /= count[i] * block[i];
      end[i] = static_cast<std::int64_t>(start[i] + (count[i] - 1) * stride[i] + block[i]);
    }
    const hsize_t last = values - 1;
    end[axis] = static_cast<std::int64_t>(start[axis] + last / block[axis] * stride[axis] +
                                          last % block[axis] + 1);
    return {{start.begin(), start.end()}, end};
  }

  Hdf5Sizes start, stride, count, block;
  std::size_t axis = 0;
};

std::pair<Shape, Shape> selected_corners(hid_t space) {
  Hdf5Sizes first(H5Sget_simple_extent_ndims(space)), last = first;
  H5Sget_select_bounds(space, first.data(), last.data());
  for (hsize_t& end : last) ++end;
  return {{first.begin(), first.end()}, {last.begin(), last.end()}};
}

/// In a name, %b is the number of the block, and %% is a percent sign.
std::string with_block_number(std::string_view pattern, hsize_t block) {
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const bool is_code = pattern[i] == '%' && i + 1 < pattern.size();
    i += is_code ? 1 : 0;
    name += is_code && pattern[i] == 'b' ? std::to_string(block) : std::string(1, pattern[i]);
  }
  return name;
}

class MappingReader {
 public:
  MappingReader(hid_t creation, const Shape& shape)
      : creation_(creation), shape_(shape), unmapped_(space_of(shape)) {
    const Hdf5Sizes origin(shape.size()), size(shape.begin(), shape.end());
    H5Sselect_hyperslab(unmapped_, H5S_SELECT_SET, origin.data(), nullptr, size.data(), nullptr);
  }

  Hdf5Mappings read() && {
    std::size_t count = 0;
    H5Pget_virtual_count(creation_, &count);
    for (std::size_t i = 0; i < count; ++i) read_mapping(i);
    if (H5Sget_select_npoints(unmapped_) > 0) {
      found_.first_unmapped_row = selected_corners(unmapped_).first[0];
    }
    return std::move(found_);
  }

 private:
  void read_mapping(std::size_t i) {
    const Hdf5Handle here(H5Pget_virtual_vspace(creation_, i));
    const Hdf5Handle there(H5Pget_virtual_srcspace(creation_, i));
    H5Pget_virtual_filename(creation_, i, file_.data(), file_.size());
    H5Pget_virtual_dsetname(creation_, i, array_.data(), array_.size());
    const std::optional<EndlessSlab> endless = EndlessSlab::of(here);
    if (!endless) return add(here, there, 0);
    const hsize_t blocks = endless->blocks_within(shape_);
    if (EndlessSlab::of(there)) return add(endless->select(0, blocks, shape_), there, 0);
    for (hsize_t block = 0; block < std::min<hsize_t>(blocks, Hdf5File::kMaxLinks); ++block) {
      add(endless->select(block, 1, shape_), there, block);
    }
  }

  void add(hid_t here, hid_t there, hsize_t block) {
    const hssize_t values = H5Sget_select_npoints(here);
    if (values <= 0) return;
    const auto [first, end] = selected_corners(here);
    Hdf5Mapping mapping{with_block_number(file_.data(), block),
                        with_block_number(array_.data(), block),
                        {first[0], end[0]},
                        values};
    if (H5Sget_select_type(there) != H5S_SEL_ALL) {
      const std::optional<EndlessSlab> endless = EndlessSlab::of(there);
      std::tie(mapping.source_first, mapping.source_end) =
          endless ? endless->corners_of(values) : selected_corners(there);
    }
    found_.all.push_back(std::move(mapping));
    if (H5Sget_select_type(here) == H5S_SEL_ALL) {
      H5Sselect_none(unmapped_);
    } else if (H5Sget_select_npoints(unmapped_) > 0) {
      H5Smodify_select(unmapped_, H5S_SELECT_NOTB, here);
    }
  }

  hid_t creation_;
  const Shape& shape_;
  Hdf5Handle unmapped_;
  std::array<char, PATH_MAX> file_{}, array_{};
  Hdf5Mappings found_;
};

}  // namespace

std::optional<Hdf5Mapping::Rows> Hdf5Mapping::rows_in(const Shape& source) const {
  if (source_end.empty()) {
    return element_count(source) == values ? std::optional(Rows{0, source[0]}) : std::nullopt;
  }
  if (!std::ranges::equal(source_end, source, std::less_equal{})) return std::nullopt;
  return Rows{source_first[0], source_end[0]};
}

Hdf5Mappings mappings_of(std::int64_t creation, const Shape& shape) {
  return MappingReader(creation, shape).read();
}

}  // namespace trainer
