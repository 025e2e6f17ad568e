#pragma once

// The optimizers' slots as if each lay in one piece, whichever ranks hold its shards.

#include "runtime/engine.h"
#include "step/memory_map.h"

namespace trainer {

/// A place in a slot, which is laid out as its group's weights are.
struct SlotPlace {
  std::size_t group = 0;
  std::size_t slot = 0;  ///< Among Optimizer::slot_names.
  std::size_t offset = 0;

  SlotPlace operator+(std::size_t bytes) const { return {group, slot, offset + bytes}; }
};

class Slots {
 public:
  Slots(Engine& engine, const MemoryMap& map) : engine_(engine), map_(map) {}

  bool are_sharded() const { return map_.shard.count > 1; }

  /// Runs `work` on rank 0, while the others serve its reads and writes. All ranks call it
  /// together, and all throw if it does.
  void lead(const std::function<void()>& work);

  // Within `lead`, or else on all ranks together. Without shards, any rank may read by itself.
  void read(SlotPlace from, std::span<float> values);
  /// Rank 0's values.
  void write(SlotPlace to, std::span<float> values);
  /// Null unless all of the slot lies in this rank's host memory.
  std::byte* host_address(SlotPlace place) const;

 private:
  /// Consecutive bytes of a slot that lie together.
  struct Stretch {
    std::optional<int> owner;  ///< Nothing where all ranks have them.
    Location location;
    std::size_t bytes;
  };
  struct Request {
    enum class Kind { stop, read, write };
    Kind kind = Kind::stop;
    SlotPlace place;
    std::size_t bytes = 0;
  };

  Stretch stretch_at(SlotPlace place) const;
  void transfer(Request::Kind kind, SlotPlace place, std::span<std::byte> bytes);
  void perform(const Request& request, std::span<std::byte> bytes);
  void announce(Request& request);

  Engine& engine_;
  const MemoryMap& map_;
  bool leads_ = false;
};

}  // namespace trainer
