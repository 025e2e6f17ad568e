// Runs a planned convolution. An array that cuDNN cannot use as it is passes through the
// workspace: x where no fast engine pads unevenly, and all three in the channels-first fallback.

#include <algorithm>
#include <functional>
#include <numeric>

#include "device/cuda/cuda_device.h"
#include "graph/operands.h"

namespace trainer {
namespace {

/// Fills the array `to` from `from`, with zeros where that ends sooner.
void rearrange(kernels::Launcher& launcher, const CudnnArray& from, void* source,
               const CudnnArray& to, void* target) {
  std::vector<std::size_t> slowest_first(to.sizes.size());
  std::iota(slowest_first.begin(), slowest_first.end(), 0);
  std::ranges::stable_sort(slowest_first, std::greater{},
                           [&](std::size_t a) { return to.strides[a]; });
  kernels::Rearrange kernel{.x = {source, from.type}, .y = {target, to.type}};
  for (std::size_t i = 0; i < slowest_first.size(); ++i) {
    const std::size_t a = slowest_first[i];
    kernel.axes[i] = {kernels::Divisor(static_cast<int>(to.sizes[a])),
                      static_cast<int>(from.sizes[a]), static_cast<int>(from.strides[a])};
  }
  launcher.map({static_cast<int>(element_count(to.sizes)), 1}, kernel);
}

class CudnnRoutine : public Routine {
 public:
  CudnnRoutine(CudaDevice& device, Convolution::Pass pass, ConvolutionPlan plan)
      : device_(device), pass_(pass), plan_(std::move(plan)), offsets_(plan_.workspace()) {}

  std::size_t workspace_bytes() const override { return offsets_.bytes; }

  void compile() override { device_.convolution_planner().compile(plan_); }

  void run(const Operands& io, std::byte* workspace) override {
    using enum Convolution::Pass;
    const CudnnConvolution& cudnn = plan_.ready;
    const CudnnConvolution::Arrays& theirs = cudnn.arrays();
    const kernels::Epilogue& epilogue = io.epilogue();

    const auto stage = [&](const Operand& operand, const CudnnArray& our, const CudnnArray& their,
                           std::size_t offset) -> void* {
      if (our == their) return operand.values.data;
      if (&their != &theirs.result(pass_)) {
        rearrange(device_.launcher(), our, operand.values.data, their, workspace + offset);
      }
      return workspace + offset;
    };
    const Operand x = pass_ == input_gradient ? io.out() : io.in(0);
    const Operand w = pass_ == weight_gradient ? io.out() : io.in(1);
    const Operand y = pass_ == forward ? io.out() : io.in(pass_ == input_gradient ? 0 : 1);
    CudnnConvolution::Pointers pointers{stage(x, plan_.ours.x, theirs.x, offsets_.x),
                                        stage(w, plan_.ours.w, theirs.w, offsets_.w),
                                        stage(y, plan_.ours.y, theirs.y, offsets_.y),
                                        epilogue.addend.data,
                                        epilogue.bias.data,
                                        epilogue.mask.data};
    if (cudnn.epilogue().has_bias && !epilogue.bias) {
      pointers.bias = workspace + offsets_.zero_bias;
      device_.clear(pointers.bias, offsets_.bytes - offsets_.zero_bias);
    }
    cudnn.run(pointers, workspace);

    const CudnnArray& result = plan_.ours.result(pass_);
    if (theirs.result(pass_) != result) {
      void* copy =
          pass_ == forward ? pointers.y : (pass_ == input_gradient ? pointers.x : pointers.w);
      rearrange(device_.launcher(), theirs.result(pass_), copy, result, io.out().values.data);
    }
    if (epilogue && cudnn.epilogue().is_empty()) {
      device_.launcher().map(io.out().matrix, kernels::ApplyEpilogue{epilogue, io.out()});
    }
  }

 private:
  CudaDevice& device_;
  Convolution::Pass pass_;
  ConvolutionPlan plan_;
  ConvolutionPlan::Workspace offsets_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Convolution& convolution,
                                      const Epilogue& epilogue) {
  const auto plan = device.convolution_planner().plan(convolution, epilogue);
  return plan ? std::make_unique<CudnnRoutine>(device, convolution.pass, *plan) : nullptr;
}

}  // namespace trainer
