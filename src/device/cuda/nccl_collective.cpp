#include "device/cuda/nccl_collective.h"

#include <fmt/format.h>
#include <nccl.h>

#include <cstring>
#include <exception>
#include <future>
#include <thread>

namespace trainer {
namespace {

void check_nccl(ncclResult_t status, const char* doing) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  throw RunError(fmt::format("NCCL failed while {}: {}.", doing, ncclGetErrorString(status)),
                 "Check the other ranks and the network. NCCL_DEBUG=WARN shows the details.");
}

int version_number() {
  int version = 0;
  check_nccl(ncclGetVersion(&version), "asking for its version");
  return version;
}

/// Two communicators can deadlock unless their kernels start in one order on every rank. Where NCCL
/// does not see to that, one stream for both does.
bool orders_its_launches() {
  return version_number() >= 22600 && environment("NCCL_LAUNCH_ORDER_IMPLICIT") == "1";
}

ncclDataType_t nccl_type(DataType type) {
  if (type == DataType::bf16) return ncclBfloat16;
  return type == DataType::f64 ? ncclFloat64 : ncclFloat32;
}

constexpr double kLeavingSeconds = 10;
constexpr std::chrono::seconds kAbortingTime{5};

/// Unless `nccl_blocks`, the communicator is non-blocking. Then only an abort can hang, and one can
/// come at any time.
class NcclCollective : public Collective {
 public:
  NcclCollective(CudaDevice& device, Waiter& waiter)
      : gpu_(device.index()),
        compute_(device.stream(Stream::compute)),
        stream_(device.collective_stream(!orders_its_launches())),
        waiter_(waiter) {}
  NcclCollective(const NcclCollective&) = delete;
  NcclCollective& operator=(const NcclCollective&) = delete;

  ~NcclCollective() override {
    try {
      if (communicator_ && std::uncaught_exceptions() == 0) leave();
    } catch (const Error&) {
      // The work is done, and aborting below frees the same resources.
    }
    NcclCollective::abandon();
    if (aborted_.valid()) aborted_.wait_for(kAbortingTime);
  }

  void join(const ncclUniqueId& id, int rank, int ranks) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    rank_ = rank;
    ranks_ = ranks;
    config.blocking = nccl_blocks() ? 1 : 0;
    complete(ncclCommInitRankConfig(&communicator_, ranks, id, rank, &config), "joining the ranks");
  }

  void start(CollectiveKind kind, void* values, std::size_t count, DataType type) override {
    order(compute_, stream_);
    complete(call(kind, values, count, type), "starting an all-reduce");
  }

  void finish() override { order(stream_, compute_); }

  void poll() override {
    if (communicator_) check_nccl(state(), "running an all-reduce");
  }

  /// An abort frees this communicator's kernels at once. But it returns only when the other
  /// communicators' kernels have ended and the graphs that captured it are destroyed, and may wait
  /// for the host's other ranks too. So it gets a thread, which may outlive this object.
  void abandon() override {
    if (!communicator_) return;
    std::packaged_task<void()> abort([gpu = gpu_, communicator = communicator_] {
      cudaSetDevice(gpu);
      ncclCommAbort(communicator);
    });
    communicator_ = nullptr;
    aborted_ = abort.get_future();
    std::thread(std::move(abort)).detach();
  }

 private:
  ncclResult_t call(CollectiveKind kind, void* values, std::size_t count, DataType type) const {
    const ncclDataType_t number = nccl_type(type);
    if (kind == CollectiveKind::all_reduce) {
      return ncclAllReduce(values, values, count, number, ncclSum, communicator_, stream_);
    }
    // NCCL works in place where the smaller buffer is this rank's part of the larger.
    const std::size_t each = count / ranks_;
    void* mine = static_cast<std::byte*>(values) + rank_ * each * size_of(type);
    return kind == CollectiveKind::all_gather
               ? ncclAllGather(mine, values, each, number, communicator_, stream_)
               : ncclReduceScatter(values, mine, each, number, ncclSum, communicator_, stream_);
  }

  ncclResult_t state() const {
    ncclResult_t status = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(communicator_, &status), "asking for its state");
    return status;
  }

  /// A call that is still in progress has not queued its kernels, so no event may follow it yet.
  void complete(ncclResult_t status, const char* doing) {
    waiter_.wait("NCCL", [&] {
      if (status == ncclInProgress) status = state();
      return status != ncclInProgress;
    });
    check_nccl(status, doing);
  }

  /// One event serves every call: a wait refers to the record that preceded it.
  void order(cudaStream_t earlier, cudaStream_t later) {
    check(cudaEventRecord(event_.get(), earlier), "ordering an all-reduce");
    check(cudaStreamWaitEvent(later, event_.get(), 0), "ordering an all-reduce");
  }

  void leave() {
    const Waiter::Limit limit(waiter_, kLeavingSeconds);
    waiter_.wait("NCCL", [&] { return cudaStreamQuery(stream_) != cudaErrorNotReady; });
    complete(ncclCommFinalize(communicator_), "leaving");
    ncclCommDestroy(std::exchange(communicator_, nullptr));
  }

  int gpu_;
  int rank_ = 0, ranks_ = 1;
  cudaStream_t compute_;
  cudaStream_t stream_;
  Waiter& waiter_;
  OwnedEvent event_ = make_cuda_event();
  ncclComm_t communicator_ = nullptr;
  std::future<void> aborted_;
};

}  // namespace

std::string nccl_version() {
  const int version = version_number();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

bool nccl_blocks() {
  // NCCL itself obeys this variable, whatever it is asked for.
  if (const auto chosen = environment("NCCL_COMM_BLOCKING")) return chosen != "0";
  return version_number() / 100 == 226;  // Its non-blocking calls hang at random.
}

void require_nccl_for(const GpuInfo& gpu) {
  if (gpu.capability < 100 || version_number() >= 22600) return;
  throw RunError(
      fmt::format("{} needs NCCL 2.26 or newer, but {} is loaded.", gpu.name, nccl_version()),
      "Install a newer NCCL.");
}

std::string new_nccl_id() {
  ncclUniqueId id;
  check_nccl(ncclGetUniqueId(&id), "creating a communicator id");
  return {id.internal, sizeof id.internal};
}

std::unique_ptr<Collective> join_nccl(CudaDevice& device, const std::string& id, int rank,
                                      int ranks, Waiter& waiter) {
  ncclUniqueId unique_id;
  ensure(id.size() == sizeof unique_id.internal, "a communicator id arrives whole");
  std::memcpy(unique_id.internal, id.data(), id.size());
  auto collective = std::make_unique<NcclCollective>(device, waiter);
  collective->join(unique_id, rank, ranks);
  return collective;
}

}  // namespace trainer
