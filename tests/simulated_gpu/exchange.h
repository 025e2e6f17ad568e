#pragma once

// How the ranks of a simulated communicator reach each other: through memory that they share,
// without MPI. It lies in a file without a name, so no failure leaves anything behind.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace simulated_gpu {

/// What all ranks must agree on for one collective.
struct Envelope {
  std::uint64_t turn;  ///< Among the calls on all of the card's communicators.
  std::size_t count;
  int type;
  bool is_captured;
  int call;

  bool operator==(const Envelope&) const = default;
};

class Exchange {
 public:
  /// Returns the path by which processes on this host can enter, while this one lives.
  static std::string create();

  Exchange(const std::string& path, int rank, int ranks);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  void enter(int card);
  bool all_have_entered() const;
  bool shares_a_card() const;

  /// Begins the next round. Every rank must have posted in the last one.
  void post(const Envelope& envelope, std::span<const std::byte> values);
  bool all_have_posted() const;
  std::uint64_t round() const;
  const Envelope& envelope_of(int rank) const;
  const void* values_of(int rank) const;

 private:
  struct Seat;
  std::span<Seat> seats() const;

  int rank_;
  int ranks_;
  Seat* seats_ = nullptr;
};

}  // namespace simulated_gpu
