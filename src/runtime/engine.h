#pragma once

#include <array>
#include <deque>
#include <span>

#include "device/program.h"
#include "runtime/session.h"

namespace trainer {

/// A run's programs and the device memory that they share. On a GPU two steps are in flight, so the
/// next batch is copied, and the host's work done, while the device computes.
class Engine {
 public:
  static constexpr std::size_t kMaxInFlight = 2;
  using ProgramId = std::size_t;

  /// From a batch on the host to the input region.
  struct Copy {
    std::size_t from, to, bytes;
  };
  /// A step is one of these, or one for each phase and micro-batch.
  struct Run {
    ProgramId program;
    std::vector<Copy> copies;
    std::size_t runs_after = 0;  ///< Until its phase's update.
  };

  explicit Engine(Session& session);

  Session& session() const { return session_; }

  /// Only before `start`.
  ProgramId compile(Graph graph);
  void reserve(Region region, std::size_t bytes);

  /// Calls `plan`, which compiles all programs and returns this rank's memory limit. On GPUs the
  /// self-check follows. Where that fails on any rank, all drop that kind of fusion and plan again.
  void compile_checked(const std::function<std::size_t()>& plan);

  /// Opens the channels that the programs need, and allocates. All ranks call it together.
  /// Variables start as zeros.
  void start();
  std::size_t planned_bytes() const;

  // Only while no step is in flight.
  void write(Location to, std::span<const std::byte> bytes);
  void read(Location from, std::span<std::byte> bytes);
  /// Null on a GPU.
  std::byte* host_address(Location place) const {
    return device_.info().is_gpu() ? nullptr : regions_[place.region].get() + place.offset;
  }

  /// `batch` is pinned memory, and must stay as it is until the step has been collected.
  void submit(std::span<const Run> runs, const std::byte* batch, Timeline::Detail detail);
  /// Waits for the oldest step, and returns its results region, valid until the next `submit`.
  const std::byte* collect();
  /// Of the step that was collected last.
  Timeline& timeline() { return *slots_[(collected_ - 1) % most_in_flight()].timeline; }
  const Workload& workload() const { return slots_[(collected_ - 1) % most_in_flight()].workload; }
  /// Whether steps are replayed as CUDA graphs, unless they are timed in full.
  bool captures() const { return captures_; }
  std::size_t in_flight() const { return submitted_ - collected_; }
  std::size_t most_in_flight() const { return device_.info().is_gpu() ? kMaxInFlight : 1; }

 private:
  /// What a step in flight has to itself.
  struct Slot {
    Buffer results;
    std::unique_ptr<Event> finished;
    std::unique_ptr<Timeline> timeline;
    Workload workload;
  };
  /// One is filled while a program reads the other.
  struct Input {
    std::byte* memory = nullptr;
    std::unique_ptr<Event> uploaded, consumed;
    bool has_been_read = false;
  };
  struct Compiled {
    Compiled(Graph graph, Device& device) : program(std::move(graph), device) {}
    Program program;
    bool has_run = false;
    std::array<std::function<void()>, kMaxInFlight> replays;  ///< A capture freezes its pointers.
  };

  void connect();
  void allocate();
  void upload(const std::vector<Copy>& copies, const std::byte* batch, Input& input);
  void run(Compiled& compiled, std::size_t input, Timeline& timeline);
  void wait_for(Event& event);
  void copy_now(void* to, const void* from, std::size_t bytes);

  Session& session_;
  Device& device_;
  Channels channels_;
  PerRegion<std::size_t> bytes_;
  PerRegion<Buffer> regions_;
  std::array<Slot, kMaxInFlight> slots_;
  std::array<Input, kMaxInFlight> inputs_;
  std::deque<Compiled> programs_;
  bool captures_ = false;
  std::size_t submitted_ = 0;
  std::size_t collected_ = 0;
};

}  // namespace trainer
