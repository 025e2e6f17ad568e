// Fits our convolution to cuDNN's. An array that cuDNN cannot use as it is passes through the
// workspace: the filter always, for its layout and type; x where the padding is uneven, which
// cuDNN cannot express; and x and y where a card has no channels-last algorithm.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "device/cuda/cuda_device.h"
#include "device/cuda/cudnn_convolution.h"
#include "graph/operands.h"

namespace trainer {
namespace {

using Pass = Convolution::Pass;

/// The sizes of a channels-last shape, in cuDNN's order.
std::vector<int> cudnn_sizes(const Shape& shape) {
  if (element_count(shape) > kMaxElements) {
    throw InputError(
        fmt::format("a padded tensor of shape {} is too large for cuDNN.", to_string(shape)),
        "Lower --batch-size, or use more ranks.");
  }
  std::vector<int> sizes(shape.begin(), shape.end());
  std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
  return sizes;
}

Strided keras_filter(const Convolution& p) {
  Strided filter{DataType::f32,
                 {static_cast<int>(p.out_channels), static_cast<int>(p.in_channels / p.groups)}};
  for (const WindowAxis& axis : p.window) filter.sizes.push_back(static_cast<int>(axis.size));
  filter.strides.assign(filter.sizes.size(), 1);
  filter.strides[1] = filter.sizes[0];
  int stride = filter.sizes[0] * filter.sizes[1];
  for (std::size_t axis = filter.sizes.size() - 1; axis >= 2; --axis) {
    filter.strides[axis] = stride;
    stride *= filter.sizes[axis];
  }
  return filter;
}

CudnnConvolution::Arrays our_arrays(const Convolution& p) {
  return {
      Strided::dense(p.type, cudnn_sizes(input_shape(p.window, p.batch, p.in_channels)), true),
      keras_filter(p),
      Strided::dense(p.type, cudnn_sizes(output_shape(p.window, p.batch, p.out_channels)), true),
      true};
}

CudnnConvolution::Arrays cudnn_arrays(const Convolution& p, bool channels_last) {
  // The odd element of an uneven padding becomes a real zero at the end of x.
  Window lengthened = p.window;
  for (WindowAxis& axis : lengthened) axis.input += axis.pad_after - axis.pad_before;
  const std::vector<int> x = cudnn_sizes(input_shape(lengthened, p.batch, p.in_channels));
  const CudnnConvolution::Arrays ours = our_arrays(p);
  return {Strided::dense(p.type, x, channels_last),
          Strided::dense(p.type, ours.w.sizes, channels_last),
          Strided::dense(p.type, ours.y.sizes, channels_last), channels_last};
}

/// The kernel that fills the dense array `to` from `from`, without its pointers.
kernels::Rearrange rearrangement(const Strided& from, const Strided& to) {
  std::vector<std::size_t> slowest_first(to.sizes.size());
  std::iota(slowest_first.begin(), slowest_first.end(), 0);
  std::ranges::stable_sort(slowest_first, std::greater{},
                           [&](std::size_t a) { return to.strides[a]; });
  kernels::Rearrange kernel{.x = {nullptr, from.type}, .y = {nullptr, to.type}};
  for (std::size_t i = 0; i < slowest_first.size(); ++i) {
    const std::size_t a = slowest_first[i];
    kernel.axes[i] = {kernels::Divisor(to.sizes[a]), from.sizes[a], from.strides[a]};
  }
  return kernel;
}

/// One of x, w and y, and the copy of it that cuDNN works on if it needs one.
class Staging {
 public:
  /// Takes its memory from the end of a workspace of `workspace_bytes`, which it adds to.
  Staging(const Strided& ours, const Strided& theirs, bool is_output, std::size_t& workspace_bytes)
      : is_output_(is_output), offset_(workspace_bytes) {
    if (ours == theirs) return;
    const Strided& to = is_output ? ours : theirs;
    kernel_ = rearrangement(is_output ? theirs : ours, to);
    count_ = static_cast<int>(to.bytes() / size_of(to.type));
    workspace_bytes += aligned(theirs.bytes());
  }

  /// Returns the memory to hand to cuDNN.
  void* before(kernels::Launcher& launcher, void* ours, std::byte* workspace) const {
    if (count_ == 0) return ours;
    if (!is_output_) rearrange(launcher, ours, workspace + offset_);
    return workspace + offset_;
  }

  void after(kernels::Launcher& launcher, void* ours, std::byte* workspace) const {
    if (count_ > 0 && is_output_) rearrange(launcher, workspace + offset_, ours);
  }

 private:
  void rearrange(kernels::Launcher& launcher, void* from, void* to) const {
    kernels::Rearrange kernel = kernel_;
    kernel.x.data = from;
    kernel.y.data = to;
    launcher.map({count_, 1}, kernel);
  }

  bool is_output_;
  std::size_t offset_;
  kernels::Rearrange kernel_{};
  int count_ = 0;
};

class ConvolutionRoutine : public Routine {
 public:
  ConvolutionRoutine(kernels::Launcher& launcher, Pass pass, CudnnConvolution convolution,
                     const CudnnConvolution::Arrays& ours, const CudnnConvolution::Arrays& theirs)
      : launcher_(launcher),
        pass_(pass),
        convolution_(std::move(convolution)),
        workspace_bytes_(aligned(convolution_.workspace_bytes())),
        x_(ours.x, theirs.x, pass == Pass::input_gradient, workspace_bytes_),
        w_(ours.w, theirs.w, pass == Pass::weight_gradient, workspace_bytes_),
        y_(ours.y, theirs.y, pass == Pass::forward, workspace_bytes_) {}

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Operands& io, std::byte* workspace) override {
    void* x = (pass_ == Pass::input_gradient ? io.out() : io.in(0)).values.data;
    void* w = (pass_ == Pass::weight_gradient ? io.out() : io.in(1)).values.data;
    void* y = (pass_ == Pass::forward ? io.out() : io.in(pass_ == Pass::input_gradient ? 0 : 1))
                  .values.data;
    void* their_x = x_.before(launcher_, x, workspace);
    void* their_w = w_.before(launcher_, w, workspace);
    void* their_y = y_.before(launcher_, y, workspace);
    convolution_.run(their_x, their_w, their_y, workspace);
    x_.after(launcher_, x, workspace);
    w_.after(launcher_, w, workspace);
    y_.after(launcher_, y, workspace);
  }

 private:
  kernels::Launcher& launcher_;
  Pass pass_;
  CudnnConvolution convolution_;
  std::size_t workspace_bytes_;
  Staging x_, w_, y_;
};

std::size_t bytes_of(const CudnnConvolution::Arrays& arrays) {
  return arrays.x.bytes() + arrays.w.bytes() + arrays.y.bytes();
}

/// Generous for any sensible algorithm, and a function of the problem and the card alone, so that
/// what else runs on the card cannot change the choice, and with it the result.
std::size_t workspace_limit(const CudnnConvolution::Arrays& arrays, std::size_t card_bytes) {
  constexpr std::size_t kAlwaysAllowed = 64U << 20U;
  return std::min(std::max(kAlwaysAllowed, 2 * bytes_of(arrays)), card_bytes / 8);
}

void announce_fallbacks(CudaDevice& device, bool channels_last, bool repeatable) {
  const auto announce = [&](const char* missing, const char* consequence) {
    device.add_notice(fmt::format("cuDNN has no {} algorithm for some convolutions on {}, so {}.",
                                  missing, device.info().name, consequence));
  };
  if (!channels_last && !device.options().channels_first) {
    announce("channels-last", "those are transposed to channels-first, which is slower");
  }
  if (!repeatable && !device.options().tune) {
    announce("deterministic", "runs will differ by rounding");
  }
}

}  // namespace

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Convolution& convolution,
                                      const Epilogue& epilogue) {
  if (!epilogue.is_empty()) return nullptr;
  Convolution p = convolution;
  p.window = with_rank(p.window, 2);
  const CudnnConvolution::Arrays ours = our_arrays(p);
  const std::size_t card_bytes = device.info().memory_bytes;

  // Later demands serve a shape whose only algorithms are hungry, or are not deterministic.
  using Demands = CudnnConvolution::Demands;
  const DeviceOptions& options = device.options();
  const char* objection = "";
  std::vector<Demands> attempts{{workspace_limit(ours, card_bytes), !options.tune},
                                {card_bytes / 2, !options.tune},
                                {card_bytes / 2, false}};
  if (p.small_workspace) {
    attempts.insert(attempts.begin(),
                    {Convolution::small_workspace_bytes(bytes_of(ours)), !options.tune});
  }
  for (const Demands& demands : attempts) {
    for (const bool channels_last : {true, false}) {
      if (channels_last && options.channels_first) continue;
      // Transposing takes more room than a small workspace saves.
      if (!channels_last && p.small_workspace && &demands == attempts.data()) continue;
      const CudnnConvolution::Arrays theirs = cudnn_arrays(p, channels_last);
      CudnnConvolution cudnn(device.cudnn(), p, theirs);
      if (!cudnn.choose_algorithm(options, demands)) {
        objection = cudnn.objection();
        continue;
      }
      announce_fallbacks(device, channels_last, demands.repeatable);
      return std::make_unique<ConvolutionRoutine>(device.launcher(), p.pass, std::move(cudnn), ours,
                                                  theirs);
    }
  }
  throw InputError(fmt::format("cuDNN has no algorithm on {} for a convolution of {} with {}: {}.",
                               device.info().name,
                               to_string(input_shape(convolution.window, p.batch, p.in_channels)),
                               counted(p.out_channels, "filter"), objection),
                   "Run 'trainer doctor' to check the installation. If it passes, try another "
                   "--precision or a smaller --batch-size.");
}

}  // namespace trainer
