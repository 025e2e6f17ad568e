// The stand-in for NCCL. It never blocks, so one thread can play two ranks.

#include <nccl.h>

#include <array>
#include <cstdlib>

#include "simulated_gpu/tests/card_test.h"

namespace simulated_gpu {
namespace {

ncclResult_t complete(ncclComm_t comm, ncclResult_t state = ncclInProgress) {
  while (state == ncclInProgress) ncclCommGetAsyncError(comm, &state);
  return state;
}

class SimulatedNccl : public CardTest {
 public:
  using Pair = std::array<ncclComm_t, 2>;

  void SetUp() override {
    for (const int rank : {0, 1}) {
      select(rank);
      streams[rank] = rank == 0 ? stream : new_stream();
      values[rank] = on_device(rank == 0 ? Floats{1, 2} : Floats{10, 20});
    }
    comms = connect();
  }

  Pair begin_joining(const std::array<int, 2>& devices) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    Pair pair{};
    for (const int rank : {1, 0}) {
      select(devices[rank]);
      EXPECT_EQ(ncclCommInitRankConfig(&pair[rank], 2, id, rank, &config), ncclInProgress);
    }
    return pair;
  }

  Pair connect() {
    const Pair pair = begin_joining({0, 1});
    for (ncclComm_t comm : pair) EXPECT_EQ(complete(comm), ncclSuccess);
    return pair;
  }

  ncclResult_t begin_sum(int rank, const Pair& pair, std::size_t count, ncclDataType_t type,
                         cudaStream_t on) {
    select(rank);
    return ncclAllReduce(values[rank], values[rank], count, type, ncclSum, pair[rank], on);
  }
  void sum(int rank, std::size_t count = 2, ncclDataType_t type = ncclFloat32) {
    complete(comms[rank], begin_sum(rank, comms, count, type, streams[rank]));
  }

  Floats on_first_rank() {
    select(0);
    return read(values[0], 2);
  }

  std::array<cudaStream_t, 2> streams{};
  std::array<float*, 2> values{};
  Pair comms{};
};

TEST_F(SimulatedNccl, QueuesNothingWhileACallIsInProgress) {
  sum(1);
  ASSERT_EQ(begin_sum(0, comms, 2, ncclFloat32, stream), ncclInProgress);
  EXPECT_EQ(on_first_rank(), (Floats{1, 2}));
  EXPECT_REFUSED(sum(0), "still in progress");
  complete(comms[0]);
  EXPECT_EQ(on_first_rank(), (Floats{11, 22}));
}

TEST_F(SimulatedNccl, RefusesCountsOrTypesThatDiffer) {
  sum(0, 1);
  EXPECT_REFUSED((sum(1, 2), on_first_rank()), "differs between ranks");
  EXPECT_REFUSED((sum(1, 1, ncclFloat64), on_first_rank()), "differs between ranks");
  sum(1, 1);
  EXPECT_EQ(on_first_rank(), (Floats{11, 2}));
}

TEST_F(SimulatedNccl, RefusesAnOrderAcrossCommunicatorsThatIsOpenOrDiffers) {
  const Pair others = connect();
  const auto sum_on_others = [&](int rank) {
    select(rank);
    complete(others[rank], begin_sum(rank, others, 2, ncclFloat32, new_stream()));
  };
  unsetenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  EXPECT_REFUSED((sum(0), sum_on_others(0)), "nothing orders");
  setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 1);
  EXPECT_REFUSED((sum(0), sum_on_others(0), sum_on_others(1), sum(1), on_first_rank()),
                 "differs between ranks");
}

TEST_F(SimulatedNccl, RefusesBadOperands) {
  EXPECT_REFUSED(sum(0, 3), "run past");
  EXPECT_REFUSED(begin_sum(0, {comms[1], comms[0]}, 2, ncclFloat32, stream),
                 "communicator of card 1 while card 0");
  values[0] = pinned({1, 2});
  EXPECT_REFUSED(sum(0), "not device memory");
}

TEST_F(SimulatedNccl, FailsWithTwoRanksOnOneCard) {
  for (ncclComm_t comm : begin_joining({0, 0})) EXPECT_EQ(complete(comm), ncclInvalidUsage);
}

TEST_F(SimulatedNccl, ASumThatHasFailedEndsOnlyWithAnAbort) {
  settings().faults.nccl_error_at = 1;
  sum(0);
  for (int attempt = 0; attempt < 64; ++attempt) {
    EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  }
  EXPECT_EQ(complete(comms[0]), ncclRemoteError);
  EXPECT_REFUSED(ncclCommDestroy(comms[0]), "can only be aborted");
  ncclCommAbort(comms[0]);
  EXPECT_EQ(on_first_rank(), (Floats{1, 2}));
}

TEST_F(SimulatedNccl, RefusesToEndACommunicatorWhileAGraphOfItLives) {
  select(0);
  begin_capture();
  sum(0);
  cudaGraphExec_t graph = end_capture();
  EXPECT_REFUSED(ncclCommFinalize(comms[0]), "while a graph of it lives");
  EXPECT_REFUSED(ncclCommDestroy(comms[0]), "while a graph of it lives");
  EXPECT_REFUSED(ncclCommAbort(comms[0]), "has yet to destroy a graph");
  EXPECT_REFUSED((cudaGraphLaunch(graph, stream), sum(1), on_first_rank()), "differs between");
  cudaGraphExecDestroy(graph);
  EXPECT_EQ(ncclCommDestroy(comms[0]), ncclSuccess);
}

}  // namespace
}  // namespace simulated_gpu
