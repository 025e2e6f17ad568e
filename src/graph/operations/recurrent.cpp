#include "graph/operations/recurrent.h"

#include <algorithm>

#include "graph/operands.h"

namespace trainer {

std::int64_t Recurrent::gates() const {
  if (cell == Cell::lstm) return 4;
  return cell == Cell::gru ? 3 : 1;
}

TensorSpec Recurrent::reserve() const {
  constexpr std::int64_t kRowPadding = 32;
  constexpr std::int64_t kPagePadding = 16 << 10;
  // Each library keeps up to two values for each gate, and its own copy of x and the states.
  // oneDNN adds their gradients, in ten arrays whose rows all have the widest one's length.
  const std::int64_t for_gates = (2 * gates() + 2) * units + kRowPadding;
  const std::int64_t row =
      for_gates + (on_gpu ? features : 10 * (std::max(features, units) + kRowPadding));
  const std::int64_t count = std::min(element_count({batch, steps + 1, row}), kMaxElements);
  return {{batch == 0 ? 0 : count + kPagePadding}, type};
}

RecurrentOperands::RecurrentOperands(const Recurrent& problem, const Operands& io) {
  std::size_t read = 0;
  std::size_t written = 0;
  const auto input = [&] { return io.in(read++).values.data; };
  const auto output = [&] { return io.out(written++).values.data; };
  const auto take_arguments = [&](Arrays& to, const auto& next) {
    for (void** array : {&to.x, &to.kernel, &to.recurrent_kernel, &to.bias, &to.first_h}) {
      *array = next();
    }
    if (problem.cell == Cell::lstm) to.first_c = next();
  };
  const auto take_results = [&](Arrays& to, const auto& next) {
    to.y = next();
    to.last_h = next();
    if (problem.cell == Cell::lstm) to.last_c = next();
  };

  take_arguments(values, input);
  if (problem.pass == Recurrent::Pass::backward) {
    take_results(values, input);
    reserve = input();
    take_results(gradients, input);
    take_arguments(gradients, output);
  } else {
    take_results(values, output);
    if (problem.pass == Recurrent::Pass::training) reserve = output();
  }
}

}  // namespace trainer
