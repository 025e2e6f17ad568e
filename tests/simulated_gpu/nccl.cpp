// NCCL's communicator. A non-blocking call that returns ncclInProgress has done nothing yet: it
// takes effect in a later ncclCommGetAsyncError.

#include <nccl.h>

#include <atomic>
#include <cstring>
#include <map>
#include <optional>
#include <thread>

#include "base/text.h"
#include "kernels/narrow_floats.h"
#include "simulated_gpu/cards.h"
#include "simulated_gpu/exchange.h"
#include "simulated_gpu/memory.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/streams.h"

using namespace simulated_gpu;

namespace {

/// What queued all-reduces need. They may outlive the communicator.
struct Link {
  Link(const ncclUniqueId& id, int rank, int ranks) : exchange(id.internal, rank, ranks) {}

  Exchange exchange;
  std::optional<std::uint64_t> running_turn;
  ncclResult_t error = ncclSuccess;
  std::atomic<bool> is_aborted = false;
};

enum class Collective { all_reduce, reduce_scatter, all_gather };

std::size_t width_of(int type) {
  if (type == ncclBfloat16) return 2;
  return type == ncclFloat64 ? sizeof(double) : sizeof(float);
}

template <class Number>
Number plus(Number a, Number b) {
  return a + b;
}

/// As in NCCL's ring, each partial sum is rounded.
template <>
std::uint16_t plus(std::uint16_t a, std::uint16_t b) {
  using namespace trainer::kernels;
  return to_bf16(from_bf16(a) + from_bf16(b));
}

template <class Number>
void add_up(const Exchange& exchange, void* target, std::size_t first, std::size_t count) {
  auto* sums = static_cast<Number*>(target);
  std::fill_n(sums, count, Number{0});
  for (int rank = 0; rank < exchange.ranks(); ++rank) {
    const auto* values = static_cast<const Number*>(exchange.values_of(rank)) + first;
    for (std::size_t i = 0; i < count; ++i) sums[i] = plus(sums[i], values[i]);
  }
  const std::size_t wrong_from = settings().faults.nccl_wrong_sums;
  if (wrong_from > 0 && count * sizeof(Number) >= wrong_from) sums[count / 2] += 1;
}

void deliver(const Exchange& exchange, const Envelope& envelope, void* result) {
  const auto call = static_cast<Collective>(envelope.call);
  const std::size_t bytes = envelope.count * width_of(envelope.type);
  if (call == Collective::all_gather) {
    for (int rank = 0; rank < exchange.ranks(); ++rank) {
      std::memcpy(static_cast<std::byte*>(result) + rank * bytes, exchange.values_of(rank), bytes);
    }
    return;
  }
  const auto add = envelope.type == ncclFloat64 ? add_up<double> : add_up<float>;
  (envelope.type == ncclBfloat16 ? add_up<std::uint16_t> : add)(
      exchange, result, call == Collective::reduce_scatter ? exchange.rank() * envelope.count : 0,
      envelope.count);
}

bool try_collective(Link& link, const Envelope& envelope, std::span<const std::byte> values,
                    void* result) {
  if (link.is_aborted) return true;
  Exchange& exchange = link.exchange;
  if (!link.running_turn) {
    if (static_cast<int>(exchange.round()) + 1 == settings().faults.nccl_error_at) {
      link.error = ncclRemoteError;
      return false;
    }
    exchange.post(envelope, values);
    link.running_turn = envelope.turn;
  }
  if (link.running_turn != envelope.turn || !exchange.all_have_posted()) return false;
  for (int rank = 0; rank < exchange.ranks(); ++rank) {
    require(exchange.envelope_of(rank) == envelope,
            "an all-reduce that differs between ranks in its count, type, order or capture");
  }
  deliver(exchange, envelope, result);
  link.running_turn.reset();
  return true;
}

/// Only NCCL 2.26 and later, and only on request, orders the kernels of two communicators.
void require_one_order(int card, ncclComm_t comm, cudaStream_t stream) {
  static std::map<int, std::pair<ncclComm_t, cudaStream_t>> last_by_card;
  auto& last = last_by_card.try_emplace(card, comm, stream).first->second;
  const bool orders = settings().faults.nccl_version >= 22600 &&
                      trainer::environment("NCCL_LAUNCH_ORDER_IMPLICIT") == "1";
  require(orders || comm == last.first || stream == last.second,
          "two communicators whose kernels nothing orders");
  last = {comm, stream};
}

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming)
  int card;
  std::shared_ptr<Link> link;
  bool blocks;
  void* buffers = nullptr;
  /// The call in progress. It returns ncclInProgress until it is over.
  std::function<ncclResult_t()> pending;
  bool is_finalized = false;
  /// Each graph that has captured an all-reduce holds a copy.
  std::shared_ptr<int> graph_token = std::make_shared<int>();
  std::thread::id owner = std::this_thread::get_id();

  bool is_in_a_graph() const { return graph_token.use_count() > 1; }

  void require_idle() const {
    require(!pending, "an NCCL call while the last one is still in progress");
    require(link->error == ncclSuccess, "a failed communicator, which can only be aborted");
  }

  ncclResult_t begin(std::function<ncclResult_t()> call) {
    while (blocks) {
      if (const ncclResult_t result = call(); result != ncclInProgress) return result;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    pending = std::move(call);
    return ncclInProgress;
  }
};

ncclResult_t ncclGetVersion(int* version) {
  *version = settings().faults.nccl_version;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclInvalidUsage) return "invalid usage";
  if (result == ncclRemoteError) return "remote process exited or there was a network error";
  return "unhandled system error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  Exchange::create().copy(id->internal, sizeof id->internal - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const Faults faults = settings().faults;
  const bool blocks = config == nullptr || config->blocking != 0;
  require(blocks || faults.nccl_version / 100 != 226,
          "a non-blocking communicator of NCCL 2.26, which hangs at random");
  // A rank that fails never enters, so its peers get no error: they wait.
  const bool enters = !faults.nccl_init_fails && !faults.nccl_init_hangs;
  auto link = std::make_shared<Link>(id, rank, ranks);
  if (enters) link->exchange.enter(current_card());
  *comm = new ncclComm{current_card(), link, blocks};
  return (*comm)->begin([=] {
    if (faults.nccl_init_fails) return ncclSystemError;
    if (!link->exchange.all_have_entered()) return ncclInProgress;
    return link->exchange.shares_a_card() ? ncclInvalidUsage : ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm->pending) {
    *state = one_in(2) ? comm->pending() : ncclInProgress;
    if (*state == ncclInProgress) return ncclSuccess;
    comm->pending = nullptr;
    comm->link->error = *state;
  }
  *state = comm->link->error;
  return ncclSuccess;
}

namespace {

/// `count` is of the smaller buffer.
ncclResult_t collective(Collective call, const void* values, void* sums, std::size_t count,
                        ncclDataType_t type, ncclRedOp_t operation, ncclComm_t comm,
                        cudaStream_t stream) {
  require(!comm->pending, "an NCCL call while the last one is still in progress");
  if (comm->link->error != ncclSuccess) return comm->link->error;
  require(!comm->is_finalized, "an all-reduce on a finalised communicator");
  require(operation == ncclSum &&
              (type == ncclFloat32 || type == ncclFloat64 || type == ncclBfloat16) && count > 0,
          "an all-reduce that is not modelled");
  require_current(comm->card, "a communicator");
  require_usable(stream);
  const Exchange& exchange = comm->link->exchange;
  const std::size_t width = width_of(type), each = count * width;
  const std::size_t sent = each * (call == Collective::reduce_scatter ? exchange.ranks() : 1);
  const std::size_t received = each * (call == Collective::all_gather ? exchange.ranks() : 1);
  require_on_device({"an all-reduce's input", values, sent}, width);
  require_on_device({"an all-reduce's output", sums, received}, width);
  const auto *in = static_cast<const std::byte*>(values),
             *out = static_cast<const std::byte*>(sums);
  const std::size_t mine = call == Collective::all_reduce ? 0 : exchange.rank() * each;
  require(in + sent <= out || out + received <= in ||
              (call == Collective::all_gather ? in == out + mine : out == in + mine),
          "a collective whose buffers overlap, and not at this rank's part");

  if (const std::size_t mib = settings().faults.nccl_memory; mib > 0 && !comm->buffers) {
    if (cudaMalloc(&comm->buffers, mib << 20U) != cudaSuccess) return ncclUnhandledCudaError;
  }

  require_one_order(comm->card, comm, stream);
  static std::map<int, std::uint64_t> turns_by_card;
  const Envelope envelope{++turns_by_card[comm->card], count, type, is_capturing(stream),
                          static_cast<int>(call)};
  const std::span bytes(in, sent);
  return comm->begin([=, link = comm->link] {
    if (is_capturing(stream)) retain_in_graph(stream, comm->graph_token);
    enqueue_waiting(stream, [=] { return try_collective(*link, envelope, bytes, sums); });
    return ncclSuccess;
  });
}

}  // namespace

ncclResult_t ncclAllReduce(const void* values, void* sums, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return collective(Collective::all_reduce, values, sums, count, type, operation, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* values, void* sums, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t operation, ncclComm_t comm,
                               cudaStream_t stream) {
  return collective(Collective::reduce_scatter, values, sums, count, type, operation, comm, stream);
}

ncclResult_t ncclAllGather(const void* mine, void* all, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return collective(Collective::all_gather, mine, all, count, type, ncclSum, comm, stream);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  comm->require_idle();
  require(!comm->is_in_a_graph(), "finalising a communicator while a graph of it lives");
  comm->is_finalized = true;
  return comm->begin([] {
    synchronize_device("finalising a communicator");
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  comm->require_idle();
  require(!comm->is_in_a_graph(), "destroying a communicator while a graph of it lives");
  synchronize_device("destroying a communicator");
  delete comm;
  return ncclSuccess;
}

/// The one call that another thread may make. It frees the kernels at once, but like
/// ncclCommDestroy returns only when the graphs are gone and the device is idle.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  require_current(comm->card, "a communicator");
  comm->link->is_aborted = true;
  if (std::this_thread::get_id() == comm->owner) {
    require(!comm->is_in_a_graph(),
            "aborting a communicator on the thread that has yet to destroy a graph of it");
    synchronize_device("aborting a communicator");
  }
  const bool hangs = settings().faults.nccl_abort_hangs != 0;
  while (hangs || comm->is_in_a_graph()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  delete comm;
  return ncclSuccess;
}
