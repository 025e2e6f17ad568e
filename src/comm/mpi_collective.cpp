// Open MPI's own non-blocking all-reduce is a tree, which sends all values over each of its links
// in turn. Here each rank sums one part for all, and hands it round: every link is busy at once.

#include "comm/mpi_collective.h"

#include <mpi.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace trainer {
namespace {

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

  void start_all_reduce(void* values, std::size_t count, DataType type) override {
    const std::scoped_lock lock(mutex_);
    const std::size_t most = type == DataType::f32 ? kPieceCount : count;
    for (std::size_t first = 0; first < count; first += most) {
      pieces_.push_back({static_cast<std::byte*>(values) + first * size_of(type),
                         static_cast<int>(std::min(most, count - first)), type});
    }
    if (mover_.joinable() && count >= kFewestToSplit) has_work_.notify_one();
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
  static constexpr std::size_t kPieceCount = 1 << 18;
  /// Below this, latency counts more than bytes, and MPI's tree is better.
  static constexpr std::size_t kFewestToSplit = 1 << 13;

  struct Piece {
    void* values;
    int count;
    DataType type;
  };
  enum class Stage { waiting, collecting, finishing };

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

  /// Goes on with the oldest piece for as long as that needs no waiting.
  void advance() {
    while (!pieces_.empty()) {
      int done = 0;
      MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
      if (done == 0) return;
      requests_.clear();
      if (stage_ == Stage::waiting) {
        begin(pieces_.front());
      } else if (stage_ == Stage::collecting) {
        sum_and_hand_round(pieces_.front());
      } else {
        pieces_.pop_front();
        stage_ = Stage::waiting;
        waiter_.tick();
      }
    }
  }

  std::span<float> part_of(const Piece& piece, int rank) const {
    const auto cut = [&](std::int64_t r) {
      return static_cast<float*>(piece.values) + piece.count * r / ranks_;
    };
    return {cut(rank), cut(rank + 1)};
  }

  /// The peer `distance` ahead is sent to, and the one as far behind is received from.
  template <class Outgoing, class Incoming>
  void exchange(Outgoing outgoing, Incoming incoming) {
    for (int distance = 1; distance < ranks_; ++distance) {
      const int to = (rank_ + distance) % ranks_, from = (rank_ + ranks_ - distance) % ranks_;
      const std::span<float> in = incoming(from, distance), out = outgoing(to);
      // Sending first puts our request ahead of our leave for the peer to send. The other way
      // round, its answer would queue behind its data, and the two directions would take turns.
      MPI_Isend(out.data(), static_cast<int>(out.size()), MPI_FLOAT, to, 0, communicator_,
                &requests_.emplace_back());
      MPI_Irecv(in.data(), static_cast<int>(in.size()), MPI_FLOAT, from, 0, communicator_,
                &requests_.emplace_back());
    }
  }

  void begin(const Piece& piece) {
    if (piece.type != DataType::f32 || static_cast<std::size_t>(piece.count) < kFewestToSplit) {
      MPI_Iallreduce(MPI_IN_PLACE, piece.values, piece.count,
                     piece.type == DataType::f64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, communicator_,
                     &requests_.emplace_back());
      stage_ = Stage::finishing;
      return;
    }
    const std::size_t size = part_of(piece, rank_).size();
    received_.resize(std::max(received_.size(), size * (ranks_ - 1)));
    exchange([&](int to) { return part_of(piece, to); },
             [&](int, int distance) {
               return std::span(received_).subspan((distance - 1) * size, size);
             });
    stage_ = Stage::collecting;
  }

  void sum_and_hand_round(const Piece& piece) {
    const std::span<float> mine = part_of(piece, rank_);
    for (int peer = 0; peer + 1 < ranks_; ++peer) {
      const float* theirs = received_.data() + peer * mine.size();
      std::transform(mine.begin(), mine.end(), theirs, mine.begin(), std::plus{});
    }
    exchange([&](int) { return mine; }, [&](int from, int) { return part_of(piece, from); });
    stage_ = Stage::finishing;
  }

  Waiter& waiter_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0, ranks_ = 1;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<Piece> pieces_;
  Stage stage_ = Stage::waiting;  ///< Of the oldest piece.
  std::vector<MPI_Request> requests_;
  std::vector<float> received_;
  bool is_closing_ = false;
  std::thread mover_;
};

}  // namespace

std::unique_ptr<Collective> make_mpi_collective(Waiter& waiter, bool crosses_hosts) {
  return std::make_unique<MpiCollective>(waiter, crosses_hosts);
}

}  // namespace trainer
