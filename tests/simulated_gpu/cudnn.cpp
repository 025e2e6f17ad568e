// cuDNN's handle and convolutions. The descriptors are the real library's.

#include <algorithm>
#include <cstring>
#include <optional>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/convolution.h"
#include "simulated_gpu/cudnn_handle.h"
#include "simulated_gpu/memory.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/streams.h"

using namespace simulated_gpu;

namespace {

/// Every pass has these, under these numbers, and lists them with the traps first. The one that
/// declines is listed as good, and fails only when it is run.
enum Algorithm { unrepeatable, sound, failed, hungry, declines };
constexpr std::array kBestFirst{failed, hungry, declines, unrepeatable, sound};

/// With 16-bit data, an algorithm runs only with the math type that it was listed with. With
/// floats, what is listed would allow TF32, whatever was asked for.
cudnnMathType_t listed_math(const Convolution& c) {
  const bool suits_tensor_cores = c.storage != Storage::f32 && c.layouts[role_w].sizes[0] % 8 == 0;
  return suits_tensor_cores ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
}

bool is_supported(cudnnHandle_t handle, const Convolution& c) {
  require_current(handle->card, "a cuDNN handle");
  return !(c.channels_last && settings().faults.no_channels_last) &&
         !(c.storage == Storage::bf16 && capability_of(handle->card) < 80);
}

std::optional<std::size_t> workspace_for(cudnnHandle_t handle, const Convolution& c,
                                         int algorithm) {
  if (!is_supported(handle, c) || (c.storage != Storage::f32 && c.math != listed_math(c))) {
    return std::nullopt;
  }
  return algorithm == hungry ? std::size_t{1} << 40U : 1000 + c.layouts[role_w].count();
}

cudnnStatus_t report_workspace(cudnnHandle_t handle, const Convolution& c, int algorithm,
                               std::size_t* bytes) {
  const std::optional<std::size_t> needed = workspace_for(handle, c, algorithm);
  if (needed) *bytes = *needed;
  return needed ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

/// The listed workspace is always zero, which is wrong.
template <class Result>
cudnnStatus_t list(cudnnHandle_t handle, const Convolution& c, int room, int* count,
                   Result* results) {
  *count = std::min<int>(room, kBestFirst.size());
  for (int i = 0; i < *count; ++i) {
    const Algorithm algorithm = kBestFirst.at(i);
    const bool works = algorithm != failed && is_supported(handle, c) &&
                       !(algorithm == sound && settings().faults.no_repeatable);
    results[i] = {
        .algo = static_cast<decltype(Result::algo)>(algorithm),
        .status = works ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
        .determinism = algorithm == unrepeatable ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC,
        .mathType = listed_math(c)};
  }
  return CUDNN_STATUS_SUCCESS;
}

template <class Result>
cudnnStatus_t find(cudnnHandle_t handle, const Convolution& c, int room, int* count,
                   Result* results) {
  synchronize_device("timing algorithms");
  trace("timed search");
  fail_with(cudaErrorMemoryAllocation);  // From trying the hungry one.
  return list(handle, c, room, count, results);
}

struct Call {
  Role written;
  std::array<const void*, 3> data;
  int algorithm;
  void* workspace;
  std::size_t workspace_bytes;
  Blend blend;
};

void execute(const Convolution& c, const Call& call, Narrowing narrowing) {
  std::memset(call.workspace, kNanByte, call.workspace_bytes);
  std::array<std::vector<double>, 3> arrays;
  for (const Role role : {role_x, role_w, role_y}) {
    if (role == call.written) continue;
    arrays[role] = read_factors(call.data[role], c.layouts[role].count(), c.storage, narrowing);
  }
  c.compute(call.written, arrays);
  std::vector<double>& sums = arrays[call.written];
  if (settings().faults.wrong_convolutions) sums.back() += 1;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    // Atomic additions arrive in any order, which moves the last bit.
    if (call.algorithm == unrepeatable && one_in(2)) sums[i] *= 1 + 0x1p-23;
    call.blend.write(const_cast<void*>(call.data[call.written]), i, c.storage, sums[i]);
  }
}

cudnnStatus_t run(cudnnHandle_t handle, const Convolution& c, const Call& call) {
  const std::optional<std::size_t> needed = workspace_for(handle, c, call.algorithm);
  require(call.algorithm != failed, "an algorithm that was listed as failed");
  if (!needed || call.algorithm == declines) return CUDNN_STATUS_NOT_SUPPORTED;
  require(call.workspace_bytes >= *needed, "a workspace that is too small for the algorithm");
  std::array<Range, 3> ranges{
      {{"a convolution's x"}, {"a convolution's w"}, {"a convolution's y"}}};
  for (const Role role : {role_x, role_w, role_y}) {
    ranges[role].start = call.data[role];
    ranges[role].bytes = c.layouts[role].count() * size_of(c.storage);
    require_on_device(ranges[role], 16);
  }
  const Range workspace{"cuDNN's workspace", call.workspace, call.workspace_bytes};
  require_on_device(workspace, 16);
  require_apart(workspace, {ranges[role_x], ranges[role_w], ranges[role_y]});
  require_apart(ranges[call.written],
                {ranges[(call.written + 1) % 3], ranges[(call.written + 2) % 3]});
  const Narrowing narrowing = narrowing_for(c.storage, c.math, capability_of(handle->card));
  enqueue_arithmetic(handle->stream, [=] { execute(c, call, narrowing); });
  return CUDNN_STATUS_SUCCESS;
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Window = cudnnConvolutionDescriptor_t;

}  // namespace

std::size_t cudnnGetVersion() { return settings().cudnn_version; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  forbid_during_capture("creating a cuDNN handle");
  *handle = new cudnnContext{current_card()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  synchronize_device("destroying a cuDNN handle");
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, Tensor x, Filter w,
                                                     Window window, Tensor y, int room, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* results) {
  return list(handle, {x, w, y, window}, room, count, results);
}

cudnnStatus_t cudnnFindConvolutionForwardAlgorithm(cudnnHandle_t handle, Tensor x, Filter w,
                                                   Window window, Tensor y, int room, int* count,
                                                   cudnnConvolutionFwdAlgoPerf_t* results) {
  return find(handle, {x, w, y, window}, room, count, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, Tensor x, Filter w,
                                                      Window window, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      std::size_t* bytes) {
  return report_workspace(handle, {x, w, y, window}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x,
                                      const void* x_data, Filter w, const void* w_data,
                                      Window window, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, std::size_t workspace_bytes,
                                      const void* beta, Tensor y, void* y_data) {
  return run(
      handle, {x, w, y, window},
      {role_y, {x_data, w_data, y_data}, algorithm, workspace, workspace_bytes, {alpha, beta}});
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, Filter w, Tensor y, Window window, Tensor x, int room, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return list(handle, {x, w, y, window}, room, count, results);
}

cudnnStatus_t cudnnFindConvolutionBackwardDataAlgorithm(
    cudnnHandle_t handle, Filter w, Tensor y, Window window, Tensor x, int room, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return find(handle, {x, w, y, window}, room, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, Filter w, Tensor y,
                                                           Window window, Tensor x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           std::size_t* bytes) {
  return report_workspace(handle, {x, w, y, window}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w,
                                           const void* w_data, Tensor y, const void* y_data,
                                           Window window, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, std::size_t workspace_bytes,
                                           const void* beta, Tensor x, void* x_data) {
  return run(
      handle, {x, w, y, window},
      {role_x, {x_data, w_data, y_data}, algorithm, workspace, workspace_bytes, {alpha, beta}});
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, Tensor x, Tensor y, Window window, Filter w, int room, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return list(handle, {x, w, y, window}, room, count, results);
}

cudnnStatus_t cudnnFindConvolutionBackwardFilterAlgorithm(
    cudnnHandle_t handle, Tensor x, Tensor y, Window window, Filter w, int room, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return find(handle, {x, w, y, window}, room, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, Tensor x, Tensor y, Window window, Filter w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, std::size_t* bytes) {
  return report_workspace(handle, {x, w, y, window}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor x,
                                             const void* x_data, Tensor y, const void* y_data,
                                             Window window,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, std::size_t workspace_bytes,
                                             const void* beta, Filter w, void* w_data) {
  return run(
      handle, {x, w, y, window},
      {role_w, {x_data, w_data, y_data}, algorithm, workspace, workspace_bytes, {alpha, beta}});
}
