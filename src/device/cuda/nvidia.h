#pragma once

// Status checks and owning handles for NVIDIA's C interfaces.

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <type_traits>

namespace trainer {

/// Each throws a RunError unless the call succeeded. `doing` completes "failed while ...".
void check(cudaError_t status, const char* doing);
void check(cudnnStatus_t status, const char* doing);
void check(cublasStatus_t status, const char* doing);

template <auto kDestroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle handle) const {
    kDestroy(handle);
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// Calls create(&handle, arguments...), and owns the result.
template <class Owner, class Create, class... Arguments>
Owner make_owned(const char* doing, Create create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(create(&handle, arguments...), doing);
  return Owner(handle);
}

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

/// It never waits for the legacy default stream, which nothing here uses.
OwnedStream make_stream(int priority = 0);
OwnedEvent make_cuda_event();

}  // namespace trainer
