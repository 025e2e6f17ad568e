#include "data/loader/batch_layout.h"

namespace trainer {

BatchLayout BatchLayout::placed(std::int64_t capacity, std::size_t header_bytes) const {
  BatchLayout layout = *this;
  layout.bytes = aligned(header_bytes);
  const auto place = [&](Field& field, std::int64_t count) {
    field.offset = layout.bytes;
    layout.bytes += aligned(count * field.sample_bytes());
  };
  for (Field& field : layout.inputs) place(field, capacity);
  for (Field& field : layout.targets) place(field, capacity);
  for (std::optional<Field>& field : layout.weights) {
    if (field) place(*field, capacity);
  }
  for (std::optional<Units>& vectors : layout.units) {
    if (!vectors) continue;
    place(vectors->deviation, 1);
    place(vectors->mean, 1);
  }
  return layout;
}

}  // namespace trainer
