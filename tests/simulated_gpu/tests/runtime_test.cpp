// The simulated runtime is as strict as a card: memory, streams and capture.

#include <gmock/gmock.h>

#include <set>

#include "simulated_gpu/tests/card_test.h"

namespace simulated_gpu {
namespace {

using ::testing::Each;
using ::testing::IsNan;

using SimulatedMemory = CardTest;

TEST_F(SimulatedMemory, IsNanWhenFresh) { EXPECT_THAT(read(on_device(5), 5), Each(IsNan())); }

TEST_F(SimulatedMemory, CannotBeTouchedByTheHost) {
  float* values = on_device({1, 2});
  EXPECT_REFUSED(*static_cast<volatile float*>(values) = 3, "SEGV");
}

TEST_F(SimulatedMemory, RefusesAHostPointer) {
  Floats pageable(4);
  EXPECT_REFUSED(cudaMemsetAsync(pageable.data(), 0, 4, stream), "not device memory");
  EXPECT_REFUSED(cudaMemsetAsync(pinned({1}), 0, 4, stream), "not device memory");
  EXPECT_REFUSED(cudaFree(pinned({1})), "freeing what was not allocated in this way");
}

TEST_F(SimulatedMemory, RefusesARangePastItsAllocation) {
  EXPECT_REFUSED(copy(on_device(4) + 1, on_device(4), 4), "target, whose 16 bytes run past");
  EXPECT_REFUSED(copy(on_device(4), pinned({1, 2, 3}), 4), "source, whose 16 bytes run past");
}

TEST_F(SimulatedMemory, EndsWhereTheCardDoes) {
  settings().cards[0].memory_bytes = 1000;
  on_device(200);
  void* more = nullptr;
  EXPECT_EQ(cudaMalloc(&more, 201), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_NO_THROW(on_device(50));
}

TEST_F(SimulatedMemory, RefusesTheWrongCurrentDevice) {
  float* on_first = on_device(1);
  select(1);
  EXPECT_REFUSED(cudaMemsetAsync(on_first, 0, 4, new_stream()), "memory of card 0 while card 1");
  EXPECT_REFUSED(cudaMemsetAsync(on_device(1), 0, 4, stream), "stream of card 0 while card 1");
}

class SimulatedStreams : public CardTest {
 public:
  /// What one stream may read, over many seeds, where another has just turned a 1 into a 2.
  std::set<float> values_seen(bool waits) {
    cudaStream_t writer = new_stream();
    const float* two = pinned({2});
    std::set<float> seen;
    for (int seed = 0; seed < 32; ++seed) {
      reseed(seed);
      float* value = on_device(Floats{1});
      copy(value, two, 1, writer);
      if (waits) order(writer, stream);
      seen.insert(read(value, 1)[0]);
    }
    return seen;
  }
};

TEST_F(SimulatedStreams, RaceWithoutAnEvent) {
  EXPECT_EQ(values_seen(false), (std::set<float>{1, 2}));
}

TEST_F(SimulatedStreams, KeepTheOrderOfAnEvent) {
  EXPECT_EQ(values_seen(true), std::set<float>{2});
}

TEST_F(SimulatedStreams, ReadPinnedMemoryLateAndPageableMemoryAtOnce) {
  float* values = on_device(2);
  float* ring = pinned({1});
  Floats pageable{1};
  copy(values, ring, 1);
  copy(values + 1, pageable.data(), 1);
  ring[0] = pageable[0] = 2;
  EXPECT_EQ(read(values, 2), (Floats{2, 1}));
}

TEST_F(SimulatedStreams, WritePinnedMemoryOnlyWhenWaitedFor) {
  float* result = pinned({0});
  copy(result, on_device(Floats{7}), 1);
  cudaEvent_t copied = new_event();
  cudaEventRecord(copied, stream);
  EXPECT_EQ(*result, 0);
  while (cudaEventQuery(copied) == cudaErrorNotReady) continue;
  EXPECT_EQ(*result, 7);
}

TEST_F(SimulatedStreams, RefuseTheDefaultStream) {
  EXPECT_REFUSED(cudaMemsetAsync(on_device(1), 0, 4, nullptr), "the default stream");
}

using SimulatedCapture = CardTest;

TEST_F(SimulatedCapture, RunsNothingUntilAReplayAndFollowsForks) {
  float* input = pinned({1});
  float* middle = on_device(1);
  float* output = on_device(Floats{0});
  cudaStream_t side = new_stream();
  begin_capture();
  order(stream, side);
  copy(middle, input, 1, side);
  order(side, stream);
  copy(output, middle, 1);
  cudaGraphExec_t graph = end_capture();
  EXPECT_EQ(read(output, 1), Floats{0});
  for (const float value : {2.0F, 3.0F, 4.0F}) {
    *input = value;
    cudaGraphLaunch(graph, stream);
    EXPECT_EQ(read(output, 1), Floats{value});
  }
  cudaGraphExecDestroy(graph);
}

TEST_F(SimulatedCapture, FailsWithAForkThatIsNotJoined) {
  float* value = on_device(1);
  cudaStream_t side = new_stream();
  begin_capture();
  order(stream, side);
  cudaMemsetAsync(value, 0, 4, side);
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureUnjoined);
}

TEST_F(SimulatedCapture, RefusesAllThatSynchronises) {
  float* value = on_device(1);
  cudaStream_t outside = new_stream();
  cudaEvent_t event = new_event();
  begin_capture();
  cudaEventRecord(event, stream);
  EXPECT_REFUSED(cudaEventQuery(event), "a query of captured work");
  EXPECT_REFUSED(cudaStreamQuery(stream), "a query of captured work");
  EXPECT_REFUSED(read(value, 1), "pageable memory during capture");
  EXPECT_REFUSED(on_device(1), "allocating memory during capture");
  EXPECT_REFUSED(cudaFree(value), "freeing memory during capture");
  EXPECT_REFUSED(order(outside, stream), "work outside the capture");
  cudaGraphExecDestroy(end_capture());
  EXPECT_REFUSED(cudaStreamWaitEvent(stream, event, 0), "an event of a finished capture");
}

}  // namespace
}  // namespace simulated_gpu
