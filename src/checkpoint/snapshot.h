#pragma once

#include <vector>

#include "formats/checkpoint.h"
#include "runtime/engine.h"
#include "step/memory_map.h"

namespace trainer {

/// A host copy of the flat buffers: the way between files, rank 0 and the devices.
class Snapshot {
 public:
  /// All zeros. Without `slots` it holds only the weights.
  Snapshot(const Job& job, const MemoryMap& map, const Names& slots = {});

  /// From the job's weights file, or else from the initializers. Returns how many updates the
  /// optimizer has behind it, which is zero unless its state comes from Keras.
  std::int64_t set_first_values(Log& log);
  void load(const CheckpointFile& file);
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
  template <class Visit>
  void for_each_array(Visit visit);

  const Job& job_;
  const MemoryMap& map_;
  std::vector<Part> parts_;  ///< The weights, then the slots.
};

}  // namespace trainer
