#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "device/cuda/nvidia.h"
#include "simulated_gpu/settings.h"

/// The statement ends the process, with a message that matches.
#define EXPECT_REFUSED(statement, message) \
  EXPECT_EXIT(statement, ::testing::ExitedWithCode(simulated_gpu::kRefusalExitCode), message)

namespace simulated_gpu {

using Floats = std::vector<float>;

/// A test that calls the stand-ins directly, on card 0 of two.
class CardTest : public ::testing::Test {
 public:
  CardTest();
  ~CardTest() override;

  void select(int device);

  /// These live until the test ends, and belong to the current card.
  cudaStream_t new_stream();
  cudaEvent_t new_event();
  float* on_device(std::size_t count);
  float* on_device(const Floats& values);
  float* pinned(const Floats& values);

  /// After the work on `stream`.
  Floats read(const float* values, std::size_t count) const;
  void copy(float* to, const float* from, std::size_t count, cudaStream_t on = nullptr) const;
  void order(cudaStream_t earlier, cudaStream_t later);

  void begin_capture() const;
  cudaGraphExec_t end_capture() const;

  cudaStream_t stream = nullptr;

 private:
  int device_ = 0;
  Settings original_ = settings();
  std::vector<trainer::OwnedStream> streams_;
  std::vector<trainer::OwnedEvent> events_;
  std::vector<std::pair<int, void*>> on_devices_;
  std::vector<trainer::Owned<void*, cudaFreeHost>> pinned_;
};

}  // namespace simulated_gpu
