#include "simulated_gpu/tests/card_test.h"

#include <algorithm>

namespace simulated_gpu {

using trainer::check;

CardTest::CardTest() {
  settings().cards = {{}, {}};
  select(0);
  stream = new_stream();
}

CardTest::~CardTest() {
  for (const auto& [device, memory] : on_devices_) {
    cudaSetDevice(device);
    cudaFree(memory);
  }
  cudaSetDevice(0);
  cudaGetLastError();
  settings() = original_;
}

void CardTest::select(int device) { cudaSetDevice(device_ = device); }

cudaStream_t CardTest::new_stream() { return streams_.emplace_back(trainer::make_stream()).get(); }

cudaEvent_t CardTest::new_event() { return events_.emplace_back(trainer::make_cuda_event()).get(); }

float* CardTest::on_device(std::size_t count) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(float)), "allocating");
  on_devices_.emplace_back(device_, memory);
  return static_cast<float*>(memory);
}

float* CardTest::on_device(const Floats& values) {
  float* memory = on_device(values.size());
  cudaStream_t own = new_stream();
  copy(memory, values.data(), values.size(), own);
  while (cudaStreamQuery(own) == cudaErrorNotReady) continue;
  return memory;
}

float* CardTest::pinned(const Floats& values) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, values.size() * sizeof(float), cudaHostAllocDefault), "pinning");
  pinned_.emplace_back(memory);
  std::ranges::copy(values, static_cast<float*>(memory));
  return static_cast<float*>(memory);
}

Floats CardTest::read(const float* values, std::size_t count) const {
  Floats result(count);
  copy(result.data(), values, count);
  return result;
}

void CardTest::copy(float* to, const float* from, std::size_t count, cudaStream_t on) const {
  cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, on ? on : stream);
}

void CardTest::order(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event = new_event();
  cudaEventRecord(event, earlier);
  cudaStreamWaitEvent(later, event, 0);
}

void CardTest::begin_capture() const {
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
}

cudaGraphExec_t CardTest::end_capture() const {
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph), "capturing");
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiateWithFlags(&executable, graph, 0);
  cudaGraphDestroy(graph);
  return executable;
}

}  // namespace simulated_gpu
