#include "device/cuda/cudnn_convolution.h"

#include <array>

namespace trainer {
namespace {

using Pass = Convolution::Pass;

constexpr const char* kDescribing = "describing a convolution";

cudnnDataType_t cudnn_type(DataType type) {
  if (type == DataType::f32) return CUDNN_DATA_FLOAT;
  return type == DataType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

auto describe_tensor(const Strided& array) {
  auto tensor = make_owned<Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>>(
      kDescribing, cudnnCreateTensorDescriptor);
  check(cudnnSetTensorNdDescriptor(tensor.get(), cudnn_type(array.type),
                                   static_cast<int>(array.sizes.size()), array.sizes.data(),
                                   array.strides.data()),
        kDescribing);
  return tensor;
}

std::vector<int> along_axes(const Window& window, std::int64_t WindowAxis::*member) {
  std::vector<int> values;
  for (const WindowAxis& axis : window) values.push_back(static_cast<int>(axis.*member));
  return values;
}

}  // namespace

Strided Strided::dense(DataType type, std::vector<int> sizes, bool channels_last) {
  std::vector<int> strides(sizes.size());
  int stride = 1;
  const auto lay_out = [&](std::size_t axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  };
  if (channels_last) lay_out(1);
  for (std::size_t axis = sizes.size() - 1; axis >= 2; --axis) lay_out(axis);
  if (!channels_last) lay_out(1);
  lay_out(0);
  return {type, std::move(sizes), std::move(strides)};
}

std::size_t Strided::bytes() const {
  return static_cast<std::size_t>(element_count({sizes.begin(), sizes.end()})) * size_of(type);
}

CudnnConvolution::CudnnConvolution(cudnnHandle_t handle, const Convolution& problem,
                                   const Arrays& arrays)
    : handle_(handle),
      pass_(problem.pass),
      type_(problem.type),
      x_bytes_(aligned(arrays.x.bytes())),
      w_bytes_(aligned(arrays.w.bytes())),
      y_bytes_(aligned(arrays.y.bytes())),
      x_(describe_tensor(arrays.x)),
      y_(describe_tensor(arrays.y)),
      w_(make_owned<decltype(w_)>(kDescribing, cudnnCreateFilterDescriptor)),
      convolution_(
          make_owned<decltype(convolution_)>(kDescribing, cudnnCreateConvolutionDescriptor)) {
  const auto rank = static_cast<int>(arrays.x.sizes.size());
  check(cudnnSetFilterNdDescriptor(w_.get(), cudnn_type(type_),
                                   arrays.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                                   rank, arrays.w.sizes.data()),
        kDescribing);
  check(cudnnSetConvolutionNdDescriptor(convolution_.get(), rank - 2,
                                        along_axes(problem.window, &WindowAxis::pad_before).data(),
                                        along_axes(problem.window, &WindowAxis::stride).data(),
                                        along_axes(problem.window, &WindowAxis::dilation).data(),
                                        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        kDescribing);
  check(cudnnSetConvolutionGroupCount(convolution_.get(), static_cast<int>(problem.groups)),
        kDescribing);

  std::vector<int> output(rank);
  check(cudnnGetConvolutionNdForwardOutputDim(convolution_.get(), x_.get(), w_.get(), rank,
                                              output.data()),
        kDescribing);
  ensure(output == arrays.y.sizes, "cuDNN agrees on a convolution's output shape");
}

bool CudnnConvolution::succeeded(cudnnStatus_t status) const {
  // Plain "not supported" is the usual answer, and must not hide a rarer one.
  if (status != CUDNN_STATUS_SUCCESS && status != CUDNN_STATUS_NOT_SUPPORTED) objection_ = status;
  return status == CUDNN_STATUS_SUCCESS;
}

void CudnnConvolution::set_math(cudnnMathType_t math) {
  check(cudnnSetConvolutionMathType(convolution_.get(), math), kDescribing);
}

bool CudnnConvolution::choose_algorithm(const DeviceOptions& options, const Demands& demands) {
  // cuDNN's default math allows TF32, so strict fp32 has to ask for plain multiply-adds.
  const bool is_float = type_ == DataType::f32;
  const cudnnMathType_t float_math =
      options.precision == Precision::tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
  set_math(is_float ? float_math : CUDNN_TENSOR_OP_MATH);

  for (const Candidate& candidate : list_candidates(options.tune, demands.repeatable)) {
    // A listed math type must not widen what was asked for: it might turn floats into halves.
    set_math(is_float ? float_math : candidate.math);
    // The listed workspace size is unreliable, so ask again.
    const std::optional<std::size_t> bytes = query_workspace(candidate.algorithm);
    if (!bytes || *bytes > demands.workspace_limit) continue;
    algorithm_ = candidate.algorithm;
    workspace_bytes_ = *bytes;
    if (passes_trial()) return true;
  }
  return false;
}

/// cuDNN lists some algorithms that it then declines to run. Once memory is planned, it is too
/// late to take another.
bool CudnnConvolution::passes_trial() const {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, x_bytes_ + w_bytes_ + y_bytes_ + workspace_bytes_);
  const Owned<void*, cudaFree> owner(memory);
  // Without room for this there is none for the step either, whose message is the better one.
  bool passes = true;
  if (status == cudaSuccess) {
    auto* const x = static_cast<std::byte*>(memory);
    auto* const w = x + x_bytes_;
    auto* const y = w + w_bytes_;
    passes = succeeded(start(x, w, y, y + y_bytes_));
  }
  cudaGetLastError();  // Or the next kernel launch would report it.
  return passes;
}

std::vector<CudnnConvolution::Candidate> CudnnConvolution::list_candidates(bool timed,
                                                                           bool repeatable) const {
  std::vector<Candidate> candidates;
  // The timed and the heuristic query of a pass take the same arguments, and list the best first.
  const auto list = [&]<class Result>(Result /*type*/, auto find, auto guess, auto... descriptors) {
    std::array<Result, 32> results{};
    int count = 0;
    const cudnnStatus_t status = (timed ? find : guess)(
        handle_, descriptors..., static_cast<int>(results.size()), &count, results.data());
    for (int i = 0; succeeded(status) && i < count; ++i) {
      const Result& result = results.at(i);
      const bool allowed = !repeatable || result.determinism == CUDNN_DETERMINISTIC;
      if (succeeded(result.status) && allowed) {
        candidates.push_back({result.algo, result.mathType});
      }
    }
  };
  auto* const x = x_.get();
  auto* const w = w_.get();
  auto* const y = y_.get();
  auto* const convolution = convolution_.get();
  if (pass_ == Pass::forward) {
    list(cudnnConvolutionFwdAlgoPerf_t{}, cudnnFindConvolutionForwardAlgorithm,
         cudnnGetConvolutionForwardAlgorithm_v7, x, w, convolution, y);
  } else if (pass_ == Pass::input_gradient) {
    list(cudnnConvolutionBwdDataAlgoPerf_t{}, cudnnFindConvolutionBackwardDataAlgorithm,
         cudnnGetConvolutionBackwardDataAlgorithm_v7, w, y, convolution, x);
  } else {
    list(cudnnConvolutionBwdFilterAlgoPerf_t{}, cudnnFindConvolutionBackwardFilterAlgorithm,
         cudnnGetConvolutionBackwardFilterAlgorithm_v7, x, y, convolution, w);
  }
  // A trial that ran out of memory leaves an error that the next kernel launch would report.
  if (timed) cudaGetLastError();
  return candidates;
}

std::optional<std::size_t> CudnnConvolution::query_workspace(int algorithm) const {
  std::size_t bytes = 0;
  cudnnStatus_t status{};
  if (pass_ == Pass::forward) {
    status = cudnnGetConvolutionForwardWorkspaceSize(
        handle_, x_.get(), w_.get(), convolution_.get(), y_.get(),
        static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), &bytes);
  } else if (pass_ == Pass::input_gradient) {
    status = cudnnGetConvolutionBackwardDataWorkspaceSize(
        handle_, w_.get(), y_.get(), convolution_.get(), x_.get(),
        static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), &bytes);
  } else {
    status = cudnnGetConvolutionBackwardFilterWorkspaceSize(
        handle_, x_.get(), y_.get(), convolution_.get(), w_.get(),
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), &bytes);
  }
  return succeeded(status) ? std::optional(bytes) : std::nullopt;
}

void CudnnConvolution::run(void* x, void* w, void* y, void* workspace) const {
  check(start(x, w, y, workspace),
        pass_ == Pass::forward ? "running a convolution" : "computing a convolution's gradient");
}

cudnnStatus_t CudnnConvolution::start(void* x, void* w, void* y, void* workspace) const {
  // Floats, also for 16-bit data.
  const float one = 1;
  const float zero = 0;
  if (pass_ == Pass::forward) {
    return cudnnConvolutionForward(handle_, &one, x_.get(), x, w_.get(), w, convolution_.get(),
                                   static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), workspace,
                                   workspace_bytes_, &zero, y_.get(), y);
  }
  if (pass_ == Pass::input_gradient) {
    return cudnnConvolutionBackwardData(handle_, &one, w_.get(), w, y_.get(), y, convolution_.get(),
                                        static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_),
                                        workspace, workspace_bytes_, &zero, x_.get(), x);
  }
  return cudnnConvolutionBackwardFilter(handle_, &one, x_.get(), x, y_.get(), y, convolution_.get(),
                                        static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_),
                                        workspace, workspace_bytes_, &zero, w_.get(), w);
}

}  // namespace trainer
