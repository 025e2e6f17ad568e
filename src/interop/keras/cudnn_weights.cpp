#include "interop/keras/cudnn_weights.h"

namespace trainer::keras {
namespace {

/// Each gate's columns hold, row by row, the values of that gate's transposed matrix.
SavedArray with_transposed_gates(const SavedArray& kernel, std::int64_t units) {
  const auto read = [=](std::span<float> values) {
    std::vector<float> saved(values.size());
    kernel.read(saved);
    const std::int64_t rows = kernel.shape[0];
    const std::int64_t columns = kernel.shape[1];
    for (std::int64_t at = 0; at < std::ssize(values); ++at) {
      const std::int64_t unit = at % units;
      const std::int64_t gate_start = at % columns - unit;
      const std::int64_t in_gate = unit * rows + at / columns;
      values[at] = saved[in_gate / units * columns + gate_start + in_gate % units];
    }
  };
  return {kernel.shape, read};
}

SavedArray with_halves_added(const SavedArray& bias) {
  const auto read = [=](std::span<float> values) {
    std::vector<float> saved(2 * values.size());
    bias.read(saved);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = saved[i] + saved[values.size() + i];
  };
  return {{bias.shape[0] / 2}, read};
}

}  // namespace

void convert_from_cudnn(const std::string& type, const Variables& variables, SavedLayer& layer) {
  const bool is_recurrent = type == "LSTM" || type == "GRU" || type == "Bidirectional";
  if (!is_recurrent || layer.arrays.size() != layer.variables.size()) return;
  for (std::size_t first = 0; first + 3 <= layer.arrays.size(); first += 3) {
    SavedArray& kernel = layer.arrays[first];
    SavedArray& recurrent = layer.arrays[first + 1];
    SavedArray& bias = layer.arrays[first + 2];
    const auto wanted = [&](std::size_t i) { return variables[layer.variables[first + i]].shape; };
    if (kernel.shape != wanted(0) || recurrent.shape != wanted(1)) return;
    const std::int64_t units = recurrent.shape[0];
    const std::int64_t columns = recurrent.shape[1];
    const bool is_lstm = columns == 4 * units;
    if (bias.shape != Shape{2 * columns} || (!is_lstm && wanted(2) != Shape{2, columns})) return;
    kernel = with_transposed_gates(kernel, units);
    recurrent = with_transposed_gates(recurrent, units);
    bias = is_lstm ? with_halves_added(bias) : SavedArray{{2, columns}, bias.read};
  }
}

}  // namespace trainer::keras
