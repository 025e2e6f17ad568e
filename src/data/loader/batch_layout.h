#pragma once

#include <optional>
#include <vector>

#include "base/data_type.h"
#include "base/shape.h"

namespace trainer {

/// One array of a batch.
struct Field {
  Shape sample_shape;
  std::size_t offset = 0;  ///< In bytes.
  DataType type = DataType::f32;
  float scale = 1;        ///< What the device must still multiply it by. Bytes travel as bytes.
  bool has_gaps = false;  ///< Of targets: a NaN is a missing value.

  std::size_t sample_bytes() const { return element_count(sample_shape) * size_of(type); }
};

/// Two vectors along an output's last axis, once for the whole batch. A standardised value is
/// `value * deviation + mean` in the units of the data.
struct Units {
  Field deviation, mean;
};

/// A batch in one piece of memory, so that one copy takes it to the device.
struct BatchLayout {
  std::vector<Field> inputs;
  std::vector<Field> targets;
  std::vector<std::optional<Field>> weights;  ///< For each of the targets: one for each row.
  std::vector<std::optional<Units>> units;    ///< For each of the targets.
  std::size_t bytes = 0;

  /// With offsets for up to `capacity` samples, after `header_bytes` that are the caller's.
  BatchLayout placed(std::int64_t capacity, std::size_t header_bytes) const;
};

/// One sample's place in a batch.
struct BatchRow {
  const BatchLayout& layout;
  std::byte* batch;
  std::int64_t row;

  std::byte* memory(const Field& field) const {
    return batch + field.offset + row * field.sample_bytes();
  }
  float* floats(const Field& field) const { return reinterpret_cast<float*>(memory(field)); }
};

}  // namespace trainer
