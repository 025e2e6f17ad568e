#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/choice.h"
#include "data/order.h"

namespace trainer {

/// One fp32 array of a batch.
struct Field {
  Shape sample_shape;
  std::size_t offset = 0;  ///< In bytes.
};

/// A batch in one piece of memory, so that one copy takes it to the device.
struct BatchLayout {
  std::vector<Field> inputs;
  std::optional<Field> targets;
  std::optional<Field> weights;
  std::size_t bytes = 0;
};

/// Samples as a model needs them, read from disk one at a time.
class Dataset {
 public:
  Dataset(const Source& source, DataNeeds needs);

  /// Splits off a share for validation, whose samples carry no class weights.
  Dataset hold_out(double share, SplitRule rule, std::uint64_t seed);

  std::int64_t size() const { return subset_.size(); }
  const Path& path() const { return path_; }
  Names array_names() const;

  /// For up to `capacity` samples, after `header_bytes` that are the caller's.
  BatchLayout layout(std::int64_t capacity, std::size_t header_bytes) const;
  /// Puts a sample into a batch. Refuses it if its targets are wrong.
  void read(std::int64_t sample, const BatchLayout& layout, std::byte* batch,
            std::int64_t row) const;

  /// Checks a part of the source's targets ahead of the run, if they are small, as labels are.
  void check_targets(int part, int parts) const;

  /// Tells data sets apart by their size and a few of their samples, wherever the file lies.
  std::string fingerprint() const;

 private:
  struct Column {
    std::string name;
    Shape sample_shape;
    std::shared_ptr<const Array> array;
  };
  void check(std::int64_t index, std::span<const float> targets) const;

  Path path_;
  DataNeeds needs_;
  std::vector<Column> columns_;  ///< The inputs, then any targets.
  std::int64_t source_size_ = 0;
  Subset subset_ = Subset::all(0);
};

}  // namespace trainer
