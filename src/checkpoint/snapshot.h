#pragma once

#include <vector>

#include "checkpoint/slots.h"
#include "formats/checkpoint.h"
#include "interop/first_weights.h"

namespace trainer {

/// A host copy of the flat buffers: the way between files, rank 0 and the devices.
class Snapshot {
 public:
  /// All zeros. Without the optimizers' slots, it holds only the weights.
  Snapshot(const StepSpec& spec, bool with_slots);

  /// From a file of weights, or else from the initializers.
  void set_first_values(const FirstWeights& source, Log& log);
  void load_weights(const CheckpointFile& file);
  // A file for the weights, and one for each slot: see interop/script_arrays.h.
  void write_for_script(const Path& folder);
  void read_from_script(const Path& folder);
  /// For a checkpoint. The slots that it has no copy of are read as they are written. It refuses to
  /// give a value that is not finite.
  std::vector<CheckpointContents::Array> arrays(Slots* slots);

  /// Sends rank 0's values to every rank's device, and gives them up. All ranks call it together.
  void distribute(Engine& engine, const MemoryMap& map);
  // With sharded slots, all ranks call these together.
  /// On a CPU it copies nothing, so it holds only until the next step.
  void borrow(Engine& engine, const MemoryMap& map) { take(engine, map, true); }
  void download(Engine& engine, const MemoryMap& map) { take(engine, map, false); }
  std::size_t bytes() const;

 private:
  struct Part {
    std::string name;
    std::optional<SlotPlace> slot;  ///< Nothing for the weights.
    std::span<float> values;
    Buffer storage;  ///< Its pages cost nothing until they are written.
  };
  void add_part(std::string name, std::optional<SlotPlace> slot, std::size_t bytes);
  void take(Engine& engine, const MemoryMap& map, bool may_borrow);
  std::span<float> values_of(const Part& part, std::size_t variable) const;
  bool has(const Part& part, std::size_t variable) const;

  const StepSpec& spec_;
  MemoryMap map_;
  std::vector<Part> parts_;  ///< The weights, then the slots.
};

// These pass through rank 0 an array at a time, at most. It calls them within Slots::lead.

void load_slots(const CheckpointFile& file, const StepSpec& spec, Slots& slots);
/// From a Keras file. Returns how many updates its optimizer has behind it.
std::int64_t load_slots(const FirstWeights& source, const StepSpec& spec, Slots& slots, Log& log);

}  // namespace trainer
