#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "base/precision.h"
#include "base/text.h"
#include "graph/abilities.h"

namespace trainer {

namespace kernels {
class Launcher;
}
struct Attention;
struct Convolution;
struct Epilogue;
struct FusedGroup;
struct Matmul;
struct Recurrent;
struct Repack;
class Operands;

/// Memory that frees itself. It must not outlive its device.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// Work on one stream runs in order; work on different streams only as events order it.
enum class Stream { compute, copy, offload };

class Event {
 public:
  virtual ~Event() = default;
  /// Marks the work that the stream has been given so far.
  virtual void record(Stream stream) = 0;
  /// Keeps the stream's later work behind the marked work.
  virtual void make_stream_wait(Stream stream) = 0;
  virtual bool done() = 0;
  /// Between two timers whose marked work is done.
  virtual double seconds_since(const Event& earlier) const = 0;
};

/// A library's implementation of one operation for fixed shapes. It never allocates tensors.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual std::size_t workspace_bytes() const = 0;
  /// Work that may take seconds. Programs call it, and the planner does not.
  virtual void compile() {}
  virtual void run(const Operands& operands, std::byte* workspace) = 0;
};

struct DeviceOptions {
  Precision precision = Precision::fp32;
  int threads = 1;
  bool tune = false;            ///< Choose algorithms by timing them.
  bool channels_first = false;  ///< Take the cuDNN fallback even where it is not needed.
  bool library_only = false;    ///< Leave out the CPU's own routines, to compare them with oneDNN.
};

/// Those of every GPU. They are known without one, so that a plan can be made for it.
Abilities gpu_abilities();

struct DeviceInfo {
  std::string id;    ///< "cpu" or "cuda:1".
  std::string name;  ///< As its maker calls it.
  std::size_t memory_bytes = 0;
  std::size_t scratch_bytes = 0;  ///< Workspace that the back end keeps beside the plan's.
  /// The card, its libraries and its options. Empty where equal ones may run different kernels.
  std::string fingerprint;
  Abilities abilities;

  bool is_gpu() const { return id != "cpu"; }
};

/// What a back end provides. One thread uses it. Calls may return before their work is done, and
/// all but `copy` queue it on the compute stream.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  /// What could be allocated now. On a CPU, all ranks of the host see the same memory.
  virtual std::size_t free_bytes() const = 0;
  /// Aligned, and not initialised.
  Buffer allocate(std::size_t bytes);
  /// Host memory that can be copied to and from without blocking.
  virtual Buffer allocate_pinned(std::size_t bytes) = 0;
  /// The most that `allocate` and the back end's scratch have held at once.
  std::size_t peak_bytes() const { return peak_bytes_ + info().scratch_bytes; }
  void reset_peak() { peak_bytes_ = held_bytes_; }

  /// Between any of device and host memory.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void clear(void* memory, std::size_t bytes) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  /// An event that also takes the time, which costs a GPU a little more.
  virtual std::unique_ptr<Event> make_timer() = 0;

  virtual kernels::Launcher& launcher() = 0;
  /// These two give null for an epilogue that the library cannot apply, but never for none.
  virtual std::shared_ptr<Routine> prepare(const Convolution& convolution,
                                           const Epilogue& epilogue) = 0;
  virtual std::shared_ptr<Routine> prepare(const Matmul& matmul, const Epilogue& epilogue) = 0;
  virtual std::shared_ptr<Routine> prepare(const Recurrent& recurrent) = 0;
  virtual std::shared_ptr<Routine> prepare(const FusedGroup& group) = 0;
  /// Null where the device cannot serve it.
  virtual std::shared_ptr<Routine> prepare(const Attention& /*attention*/) { return nullptr; }
  /// Only a GPU's graphs have these. The CPU's routines read the weights as they are.
  virtual std::shared_ptr<Routine> prepare(const Repack& /*repack*/) { return nullptr; }

  /// Finishes, all at once, what its routines' `compile` has begun. It may throw a RunError.
  virtual void build_kernels() {}

  /// The kinds of fusion that new programs may use.
  struct Trusted {
    bool groups = true, epilogues = true, attention = true;
    bool operator==(const Trusted&) const = default;
  } trusted;
  /// Each takes one kind away, and adds a notice that begins with `cause`, a sentence.
  void distrust_groups(const std::string& cause);
  void distrust_epilogues(const std::string& cause);
  void distrust_attention(const std::string& cause);

  /// Records the work that `enqueue` queues, without running it. The result queues it again.
  virtual std::function<void()> capture(const std::function<void()>& enqueue) = 0;

  /// Names the work from here on for a profiler, up to the next name. An empty one ends it.
  virtual void annotate(const std::string& /*name*/) {}

  /// Fallbacks that the back end has taken, which the user should hear of.
  const Names& notices() const { return notices_; }
  void add_notice(const std::string& notice);

 private:
  virtual Buffer allocate_bytes(std::size_t bytes) = 0;

  std::size_t held_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  Names notices_;
};

}  // namespace trainer
