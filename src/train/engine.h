#pragma once

#include <array>
#include <deque>
#include <span>

#include "device/program.h"
#include "train/session.h"

namespace trainer {

/// A run's programs and the device memory that they share. Two steps can be in flight, so the
/// next batch is copied, and the host's work done, while the device computes.
class Engine {
 public:
  static constexpr std::size_t kMaxInFlight = 2;
  using ProgramId = std::size_t;

  explicit Engine(Session& session);

  Session& session() const { return session_; }

  /// Only before `start`.
  ProgramId compile(Graph graph);
  void reserve(Region region, std::size_t bytes);

  /// Opens the channels that the programs need, and allocates. All ranks call it together.
  /// Variables start as zeros.
  void start();
  std::size_t planned_bytes() const;

  // Only while no step is in flight.
  void write(Location to, std::span<const std::byte> bytes);
  void read(Location from, std::span<std::byte> bytes);

  /// `batch` is pinned memory, and must stay as it is until the step has been collected.
  void submit(ProgramId program, std::span<const std::byte> batch);
  /// Waits for the oldest step, and returns its results region, valid until the next `submit`.
  const std::byte* collect();
  std::size_t in_flight() const { return submitted_ - collected_; }

 private:
  /// What a step in flight has to itself.
  struct Slot {
    std::byte* input = nullptr;
    Buffer results;
    std::unique_ptr<Event> uploaded, finished;
  };
  struct Compiled {
    Compiled(Graph graph, Device& device) : program(std::move(graph), device) {}
    Program program;
    bool has_run = false;
    std::array<std::function<void()>, kMaxInFlight> replays;  ///< A capture freezes its pointers.
  };

  void connect();
  void allocate();
  void run(Compiled& compiled, std::size_t slot);
  void wait_for(Event& event);
  void copy_now(void* to, const void* from, std::size_t bytes);

  Session& session_;
  Device& device_;
  Channels channels_;
  PerRegion<std::size_t> bytes_;
  PerRegion<Buffer> regions_;
  std::array<Slot, kMaxInFlight> slots_;
  std::deque<Compiled> programs_;
  bool captures_ = false;
  std::size_t submitted_ = 0;
  std::size_t collected_ = 0;
};

}  // namespace trainer
