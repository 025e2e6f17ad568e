#include "device/cuda/nvidia.h"

#include <fmt/format.h>

#include "base/error.h"

namespace trainer {
namespace {

[[noreturn]] void fail(const char* library, const char* doing, const char* status,
                       bool out_of_memory) {
  throw RunError(fmt::format("{} failed while {}: {}.", library, doing, status),
                 out_of_memory ? "Lower --batch-size, or end other programs on this GPU."
                               : "Check the card with nvidia-smi, and run 'trainer doctor'.");
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  fail("CUDA", doing, cudaGetErrorString(status), status == cudaErrorMemoryAllocation);
}

void check(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail("cuDNN", doing, cudnnGetErrorString(status), status == CUDNN_STATUS_ALLOC_FAILED);
}

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLAS", doing, cublasLtGetStatusString(status), status == CUBLAS_STATUS_ALLOC_FAILED);
}

OwnedStream make_stream(int priority) {
  return make_owned<OwnedStream>("creating a stream", cudaStreamCreateWithPriority,
                                 cudaStreamNonBlocking, priority);
}

OwnedEvent make_cuda_event() {
  return make_owned<OwnedEvent>("creating an event", cudaEventCreateWithFlags,
                                cudaEventDisableTiming);
}

}  // namespace trainer
