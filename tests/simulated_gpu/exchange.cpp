#include "simulated_gpu/exchange.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <set>

#include "simulated_gpu/settings.h"

namespace simulated_gpu {
namespace {

// Only pages that are written take memory.
constexpr int kMaxRanks = 8;
constexpr std::size_t kMaxBytes = 128U << 20U;

}  // namespace

/// It starts as zeros.
struct Exchange::Seat {
  struct Letter {
    Envelope envelope;
    alignas(double) std::array<std::byte, kMaxBytes> values;
  };
  std::atomic<int> ranks;  ///< As this rank counts them, once it has entered.
  int card;
  std::size_t host;  ///< A hash of NCCL_HOSTID, which stands in for the host's name.
  std::atomic<std::uint64_t> round;
  /// A rank can be one round ahead of another that is still reading, but not two.
  std::array<Letter, 2> letters;
};

std::string Exchange::create() {
  const int file = memfd_create("simulated-nccl", MFD_CLOEXEC);
  require(file >= 0 && ftruncate(file, kMaxRanks * sizeof(Seat)) == 0,
          "a communicator, for want of shared memory");
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file);
}

Exchange::Exchange(const std::string& path, int rank, int ranks) : rank_(rank), ranks_(ranks) {
  require(rank >= 0 && rank < ranks && ranks <= kMaxRanks, "a rank that is out of range");
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  void* memory = mmap(nullptr, ranks * sizeof(Seat), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require(memory != MAP_FAILED, "a communicator id that ncclGetUniqueId did not make");
  close(file);
  seats_ = static_cast<Seat*>(memory);
}

Exchange::~Exchange() { munmap(seats_, seats().size_bytes()); }

std::span<Exchange::Seat> Exchange::seats() const {
  return {seats_, static_cast<std::size_t>(ranks_)};
}

void Exchange::enter(int card) {
  const char* host = std::getenv("NCCL_HOSTID");
  seats_[rank_].host = std::hash<std::string>()(host == nullptr ? "" : host);
  seats_[rank_].card = card;
  require(seats_[rank_].ranks.exchange(ranks_) == 0, "a rank that joins a communicator twice");
}

bool Exchange::all_have_entered() const {
  return std::ranges::all_of(seats(), [&](const Seat& seat) {
    const int ranks = seat.ranks;
    require(ranks == 0 || ranks == ranks_, "a communicator whose size differs between ranks");
    return ranks != 0;
  });
}

bool Exchange::shares_a_card() const {
  std::set<std::pair<std::size_t, int>> cards;
  for (const Seat& seat : seats()) cards.emplace(seat.host, seat.card);
  return std::ssize(cards) < ranks_;
}

void Exchange::post(const Envelope& envelope, std::span<const std::byte> values) {
  require(values.size() <= kMaxBytes, "an all-reduce that is larger than it can carry");
  Seat::Letter& letter = seats_[rank_].letters[(round() + 1) % 2];
  letter.envelope = envelope;
  std::memcpy(letter.values.data(), values.data(), values.size());
  ++seats_[rank_].round;
}

bool Exchange::all_have_posted() const {
  return std::ranges::all_of(seats(), [&](const Seat& seat) { return seat.round >= round(); });
}

std::uint64_t Exchange::round() const { return seats_[rank_].round; }

const Envelope& Exchange::envelope_of(int rank) const {
  return seats_[rank].letters[round() % 2].envelope;
}

const void* Exchange::values_of(int rank) const {
  return seats_[rank].letters[round() % 2].values.data();
}

}  // namespace simulated_gpu
