// Open MPI's own non-blocking all-reduce is a tree, which sends all values over each of its links
// in turn. Here each rank sums one part for all, and hands it round: every link is busy at once.

#include "comm/mpi_collective.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "kernels/narrow_floats.h"

namespace trainer {
namespace {

float widened(float x) { return x; }
float widened(std::uint16_t x) { return kernels::from_bf16(x); }
void narrow(float x, float& to) { to = x; }
void narrow(float x, std::uint16_t& to) { to = kernels::to_bf16(x); }

/// In fp32 and in the order of the ranks, so that it is no matter which of them adds a value up.
template <class Number>
void add_up(const std::vector<const std::byte*>& terms, std::span<std::byte> result) {
  constexpr std::size_t kBlock = 1024;
  const std::size_t count = result.size() / sizeof(Number);
  for (std::size_t first = 0; first < count; first += kBlock) {
    const std::size_t length = std::min(kBlock, count - first);
    std::array<float, kBlock> sums{};
    for (const std::byte* term : terms) {
      const Number* values = reinterpret_cast<const Number*>(term) + first;
      for (std::size_t i = 0; i < length; ++i) sums[i] += widened(values[i]);
    }
    Number* to = reinterpret_cast<Number*>(result.data()) + first;
    for (std::size_t i = 0; i < length; ++i) narrow(sums[i], to[i]);
  }
}

class MpiCollective : public Collective {
 public:
  MpiCollective(Waiter& waiter, bool crosses_hosts) : waiter_(waiter) {
    MPI_Comm_dup(MPI_COMM_WORLD, &communicator_);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &ranks_);
    if (crosses_hosts) mover_ = std::thread(&MpiCollective::keep_moving, this);
  }
  MpiCollective(const MpiCollective&) = delete;
  MpiCollective& operator=(const MpiCollective&) = delete;
  ~MpiCollective() override {
    {
      const std::scoped_lock lock(mutex_);
      is_closing_ = true;
    }
    has_work_.notify_one();
    if (mover_.joinable()) mover_.join();
    if (std::uncaught_exceptions() == 0) MPI_Comm_free(&communicator_);
  }

  void start(CollectiveKind kind, void* values, std::size_t count, DataType type) override {
    const std::scoped_lock lock(mutex_);
    const auto at = [&](std::size_t i) {
      return static_cast<std::byte*>(values) + i * size_of(type);
    };
    const bool is_whole = kind == CollectiveKind::all_reduce;
    const std::size_t length = is_whole ? count : count / ranks_;
    const std::size_t most =
        type == DataType::f64 ? count : kPieceBytes / size_of(type) / (is_whole ? 1 : ranks_);
    for (std::size_t first = 0; first < length; first += most) {
      pieces_.push_back({kind, at(first), std::min(most, length - first), length, type});
    }
    advance();
    if (mover_.joinable() && !pieces_.empty()) has_work_.notify_one();
  }

  void finish() override {
    waiter_.wait("the all-reduce", [&] {
      const std::scoped_lock lock(mutex_);
      advance();
      return pieces_.empty();
    });
  }

  void poll() override {}

 private:
  /// Pieces bound the memory that receives the other ranks' parts, and how long batch norm's
  /// moments wait behind gradients on the same link.
  static constexpr std::size_t kPieceBytes = 1 << 20;
  /// Below this, latency counts more than bytes, and MPI's tree is better.
  static constexpr std::size_t kFewestToSplit = 1 << 13;

  /// How many are under way at once. With one, a link would idle whenever a piece changes stage.
  static constexpr std::size_t kWindow = 4;

  enum class Stage { waiting, collecting, finishing, done };
  struct Piece {
    CollectiveKind kind;
    std::byte* values;
    std::size_t count;   ///< Of an all-reduce; else of each rank's part.
    std::size_t stride;  ///< Between those parts.
    DataType type;
    Stage stage = Stage::waiting;
    int lane = 0;  ///< Its place in the window, which tells its messages from the others'.
    std::vector<MPI_Request> requests;
  };

  void keep_moving() {
    std::unique_lock lock(mutex_);
    while (!is_closing_) {
      advance();
      if (pieces_.empty()) {
        has_work_.wait(lock);
      } else {
        has_work_.wait_for(lock, std::chrono::milliseconds(1));
      }
    }
  }

  /// Goes on for as long as that needs no waiting. Pieces begin in order.
  void advance() {
    for (bool has_moved = true; has_moved;) {
      has_moved = false;
      for (std::size_t p = 0; p < std::min(kWindow, pieces_.size()); ++p) {
        has_moved |= advance(pieces_[p]);
      }
      while (!pieces_.empty() && pieces_.front().stage == Stage::done) {
        pieces_.pop_front();
        waiter_.tick();
      }
    }
  }

  bool advance(Piece& piece) {
    if (piece.stage == Stage::done) return false;
    int is_over = 0;
    MPI_Testall(static_cast<int>(piece.requests.size()), piece.requests.data(), &is_over,
                MPI_STATUSES_IGNORE);
    if (is_over == 0) return false;
    piece.requests.clear();
    if (piece.stage == Stage::waiting) {
      begin(piece);
    } else if (piece.stage == Stage::collecting) {
      sum(piece);
    } else {
      piece.stage = Stage::done;
    }
    return true;
  }

  std::span<std::byte> part_of(const Piece& piece, int rank) const {
    const auto at = [&](std::size_t i) { return piece.values + i * size_of(piece.type); };
    if (piece.kind != CollectiveKind::all_reduce) {
      return {at(rank * piece.stride), at(rank * piece.stride + piece.count)};
    }
    return {at(piece.count * rank / ranks_), at(piece.count * (rank + 1) / ranks_)};
  }

  /// Where a peer's values for this rank's part arrive.
  std::span<std::byte> received_from(const Piece& piece, int peer) {
    const std::size_t size = part_of(piece, rank_).size();
    std::vector<std::byte>& all = received_[piece.lane];
    all.resize(std::max(all.size(), size * ranks_));
    return std::span(all).subspan(peer * size, size);
  }

  template <class Outgoing, class Incoming>
  void exchange(Piece& piece, Stage stage, Outgoing outgoing, Incoming incoming) {
    piece.stage = stage;
    const int tag = 2 * piece.lane + (stage == Stage::finishing ? 1 : 0);
    for (int distance = 1; distance < ranks_; ++distance) {
      const int to = (rank_ + distance) % ranks_, from = (rank_ + ranks_ - distance) % ranks_;
      const std::span<std::byte> in = incoming(from), out = outgoing(to);
      // Sending first puts our request ahead of our leave for the peer to send. The other way
      // round, its answer would queue behind its data, and the two directions would take turns.
      MPI_Isend(out.data(), static_cast<int>(out.size()), MPI_BYTE, to, tag, communicator_,
                &piece.requests.emplace_back());
      MPI_Irecv(in.data(), static_cast<int>(in.size()), MPI_BYTE, from, tag, communicator_,
                &piece.requests.emplace_back());
    }
  }

  void begin(Piece& piece) {
    piece.lane = static_cast<int>(begun_++ % kWindow);
    if (piece.kind == CollectiveKind::all_gather) return hand_round(piece);
    const bool is_small = piece.kind == CollectiveKind::all_reduce && piece.type == DataType::f32 &&
                          piece.count < kFewestToSplit;
    if (is_small || piece.type == DataType::f64) {
      MPI_Iallreduce(MPI_IN_PLACE, piece.values, static_cast<int>(piece.count),
                     is_small ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, communicator_,
                     &piece.requests.emplace_back());
      piece.stage = Stage::finishing;
      return;
    }
    exchange(
        piece, Stage::collecting, [&](int to) { return part_of(piece, to); },
        [&](int from) { return received_from(piece, from); });
  }

  void sum(Piece& piece) {
    const std::span<std::byte> mine = part_of(piece, rank_);
    std::vector<const std::byte*> terms(ranks_);
    for (int r = 0; r < ranks_; ++r) {
      terms[r] = (r == rank_ ? mine : received_from(piece, r)).data();
    }
    (piece.type == DataType::bf16 ? add_up<std::uint16_t> : add_up<float>)(terms, mine);
    piece.stage = Stage::done;
    if (piece.kind == CollectiveKind::all_reduce) hand_round(piece);
  }

  void hand_round(Piece& piece) {
    exchange(
        piece, Stage::finishing, [&](int) { return part_of(piece, rank_); },
        [&](int from) { return part_of(piece, from); });
  }

  Waiter& waiter_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0, ranks_ = 1;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<Piece> pieces_;
  std::size_t begun_ = 0;
  std::array<std::vector<std::byte>, kWindow> received_;
  bool is_closing_ = false;
  std::thread mover_;
};

}  // namespace

std::unique_ptr<Collective> make_mpi_collective(Waiter& waiter, bool crosses_hosts) {
  return std::make_unique<MpiCollective>(waiter, crosses_hosts);
}

}  // namespace trainer
