// Activations stay channels-last. Filters pass through the workspace, in the blocked layout that
// oneDNN picks for them.

#include "graph/operations/neural/convolution.h"

#include <algorithm>

#include "device/cpu/own_routine.h"
#include "device/cpu/routines.h"
#include "graph/operands.h"

namespace trainer {
namespace {

using Pass = Convolution::Pass;
using Tag = dnnl::memory::format_tag;

/// oneDNN lists dimensions as batch, channels, space, whatever their order in memory.
Layout channels_last(const Shape& shape, DataType type) {
  Dims dims = shape;
  std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  return {dims, onednn_type(type), dims.size() == 4 ? Tag::nhwc : Tag::ndhwc};
}

/// (groups,) out, in, window
Dims filter_dims(const Convolution& p) {
  Dims dims;
  if (p.groups > 1) dims.push_back(p.groups);
  dims.push_back(p.out_channels / p.groups);
  dims.push_back(p.in_channels / p.groups);
  for (const WindowAxis& axis : p.window) dims.push_back(axis.size);
  return dims;
}

Layout keras_filter(const Convolution& p) {
  const bool flat = p.window.size() == 2;
  const Tag order =
      p.groups > 1 ? (flat ? Tag::hwigo : Tag::dhwigo) : (flat ? Tag::hwio : Tag::dhwio);
  return {filter_dims(p), dnnl::memory::data_type::f32, order};
}

dnnl::primitive_desc describe(const OneDnn& library, const Convolution& p) {
  ConvolutionLayouts layouts{
      channels_last(input_shape(p.window, p.batch, p.in_channels), p.type),
      {filter_dims(p), onednn_type(p.type), Tag::any},
      channels_last(output_shape(p.window, p.batch, p.out_channels), p.type)};
  for (const WindowAxis& axis : p.window) {
    layouts.strides.push_back(axis.stride);
    layouts.gaps.push_back(axis.dilation - 1);
    layouts.pad_before.push_back(axis.pad_before);
    layouts.pad_after.push_back(axis.pad_after);
  }
  return library.convolution(p, layouts);
}

/// The node's two inputs, then its output.
std::vector<int> argument_kinds(Pass pass) {
  if (pass == Pass::forward) return {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  if (pass == Pass::input_gradient) return {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC};
  return {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS};
}

class ConvolutionRoutine : public Routine {
 public:
  ConvolutionRoutine(const OneDnn& library, const Convolution& p,
                     const dnnl::primitive_desc& description)
      : writes_filter_(p.pass == Pass::weight_gradient),
        blocked_(writes_filter_ ? description.diff_weights_desc() : description.weights_desc()),
        filter_bytes_(aligned(blocked_.get_size())),
        convolve_(library, description, argument_kinds(p.pass)),
        reorder_(library,
                 writes_filter_ ? library.reorder(blocked_, keras_filter(p))
                                : library.reorder(keras_filter(p), blocked_),
                 {DNNL_ARG_FROM, DNNL_ARG_TO}) {}

  std::size_t workspace_bytes() const override {
    return filter_bytes_ + std::max(convolve_.scratch_bytes(), reorder_.scratch_bytes());
  }

  void run(const Operands& io, std::byte* workspace) override {
    std::byte* filter = workspace;
    std::byte* scratch = workspace + filter_bytes_;
    if (writes_filter_) {
      convolve_.run({io.in(0).values.data, io.in(1).values.data, filter}, scratch);
      reorder_.run({filter, io.out().values.data}, scratch);
    } else {
      reorder_.run({io.in(1).values.data, filter}, scratch);
      convolve_.run({io.in(0).values.data, filter, io.out().values.data}, scratch);
    }
  }

 private:
  bool writes_filter_;
  Layout blocked_;
  std::size_t filter_bytes_;
  Call convolve_;
  Call reorder_;
};

/// Only oneDNN uses Intel's matrix units, and they need a tile's worth of channels to gain.
bool suits_amx(const Convolution& p) {
  constexpr std::int64_t kTileChannels = 16;
  // oneDNN 2.6 gives wrong weight gradients in bf16 where an axis is hardly longer than the window.
  const auto is_short = [](const WindowAxis& axis) {
    return axis.input < 2 * axis.reach() + axis.stride;
  };
  if (p.pass == Pass::weight_gradient &&
      (p.window.size() == 3 || std::ranges::any_of(p.window, is_short))) {
    return false;
  }
  return p.type == DataType::bf16 &&
         std::min(p.in_channels, p.out_channels) / p.groups >= kTileChannels;
}

}  // namespace

std::unique_ptr<Routine> make_own_routine(const CpuLibrary& library, const Convolution& p,
                                          const Epilogue& epilogue) {
  // A weight gradient can also give the bias's, and nothing else. The other passes do the rest.
  const bool is_applied =
      p.pass == Pass::weight_gradient
          ? epilogue == Epilogue{.has_bias_gradient = epilogue.has_bias_gradient}
          : !epilogue.has_bias_gradient;
  if (!is_applied) return nullptr;
  if (!library.has_own_routines || (OneDnn::has_amx() && suits_amx(p))) return nullptr;
  if (std::unique_ptr<Routine> routine = make_winograd(p, library.threads)) return routine;
  return p.pass == Pass::weight_gradient ? make_direct_weight_gradient(p, library.threads)
                                         : make_direct(p, library.threads);
}

std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Convolution& convolution,
                                      const Epilogue& epilogue) {
  if (auto own = make_own_routine(library, convolution, epilogue)) return own;
  if (!epilogue.is_empty()) return nullptr;
  Convolution p = convolution;
  p.window = with_rank(p.window, 2);
  return std::make_unique<ConvolutionRoutine>(library.onednn, p, describe(library.onednn, p));
}

}  // namespace trainer
