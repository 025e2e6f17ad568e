#pragma once

#include <vector>

#include "formats/checkpoint.h"
#include "interop/first_weights.h"
#include "runtime/engine.h"
#include "step/memory_map.h"

namespace trainer {

/// A host copy of the flat buffers: the way between files, rank 0 and the devices.
class Snapshot {
 public:
  /// All zeros. Without the optimizer's slots, it holds only the weights.
  Snapshot(const StepSpec& spec, bool with_slots);

  /// From a file of weights, or else from the initializers.
  void set_first_values(const FirstWeights& source, Log& log);
  /// From a Keras file. Returns how many updates its optimizer has behind it.
  std::int64_t take_optimizer_state(const FirstWeights& source, Log& log);
  void load(const CheckpointFile& file);
  // A file for the weights, and one for each slot: see interop/script_arrays.h.
  void write_for_script(const Path& folder);
  void read_from_script(const Path& folder);
  /// Views for a checkpoint. It refuses to give a value that is not finite.
  std::vector<CheckpointContents::Array> arrays();

  /// Sends rank 0's values to every rank's device, and gives them up. All ranks call it together.
  void distribute(Engine& engine);
  /// On a CPU it copies nothing, so it holds only until the next step.
  void borrow(Engine& engine);
  void download(Engine& engine);
  std::size_t bytes() const;

 private:
  struct Part {
    std::string folder;  ///< In a checkpoint.
    Location location;
    std::span<float> values;
    Buffer storage;  ///< Its pages cost nothing until they are written.
  };
  void add_part(std::string folder, Location location, std::size_t bytes);
  std::span<float> values_of(Part& part, std::size_t variable) const;
  bool has(const Part& part, std::size_t variable) const;
  static Path file_of(const Part& part, const Path& folder);
  template <class Visit>
  void for_each_array(Visit visit);

  const StepSpec& spec_;
  MemoryMap map_;
  std::vector<Part> parts_;  ///< The weights, then the slots.
};

}  // namespace trainer
