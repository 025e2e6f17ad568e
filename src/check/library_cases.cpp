#include "check/library_cases.h"

#include <fmt/format.h>

#include "check/case_inputs.h"
#include "check/comparisons.h"
#include "check/dice.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/recurrent.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

/// Of one pass, so that the plain loops take milliseconds.
constexpr std::int64_t kMostPlainProducts = 3'000'000;

/// A tap that joins a position of x with one of y.
struct Contact {
  std::int64_t x, tap, y;
};

std::vector<Contact> contacts_of(const ConvolutionSizes& sizes) {
  std::vector<Contact> contacts;
  for (std::int64_t sample = 0; sample < sizes.batch; ++sample) {
    contacts.push_back({sample, 0, sample});
  }
  for (const WindowAxis& axis : sizes.window) {
    for (const Contact outer : std::exchange(contacts, {})) {
      for (std::int64_t pair = 0; pair < axis.output() * axis.size; ++pair) {
        const std::int64_t y = pair / axis.size, tap = pair % axis.size;
        const std::int64_t x = y * axis.stride + tap * axis.dilation - axis.pad_before;
        if (x < 0 || x >= axis.input) continue;
        contacts.push_back(
            {outer.x * axis.input + x, outer.tap * axis.size + tap, outer.y * axis.output() + y});
      }
    }
  }
  return contacts;
}

/// The three derivatives of the sum of x w y. They are the forward pass and both gradients.
Arrays derivatives_of(const ConvolutionSizes& sizes, const std::vector<float>& x,
                      const std::vector<float>& w, const std::vector<float>& y) {
  std::vector<double> by_x(x.size()), by_w(w.size()), by_y(y.size());
  const std::int64_t width = sizes.channels / sizes.groups, outputs = sizes.filters / sizes.groups;
  for (const Contact contact : contacts_of(sizes)) {
    for (std::int64_t channel = 0; channel < sizes.channels; ++channel) {
      const std::int64_t first = channel / width * outputs;
      const std::int64_t i = contact.x * sizes.channels + channel;
      const std::int64_t j = (contact.tap * width + channel % width) * sizes.filters + first;
      const std::int64_t k = contact.y * sizes.filters + first;
      const float *taps = &w[j], *results = &y[k];
      double *of_taps = &by_w[j], *of_results = &by_y[k], sum = 0;
      const double value = x[i];
      for (std::int64_t filter = 0; filter < outputs; ++filter) {
        sum += static_cast<double>(taps[filter]) * results[filter];
        of_taps[filter] += value * results[filter];
        of_results[filter] += value * taps[filter];
      }
      by_x[i] += sum;
    }
  }
  return {{by_x.begin(), by_x.end()}, {by_w.begin(), by_w.end()}, {by_y.begin(), by_y.end()}};
}

Shape filter_shape_of(const ConvolutionSizes& sizes) {
  Shape shape;
  for (const WindowAxis& axis : sizes.window) shape.push_back(axis.size);
  shape.insert(shape.end(), {sizes.channels / sizes.groups, sizes.filters});
  return shape;
}

std::int64_t some_width(CaseDice& dice) {
  return dice.among<std::int64_t>({1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 24, 32, 33, 64, 130});
}

WindowAxis some_axis(CaseDice& dice, std::size_t rank) {
  WindowAxis axis{dice.among<std::int64_t>({1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, rank == 1 ? 70 : 17}),
                  dice.among<std::int64_t>({1, 2, 3, 3, 3, 4, 5, 7})};
  if (dice.below(5) == 0) {
    axis.dilation = dice.among<std::int64_t>({2, 3});
  } else {
    axis.stride = dice.among<std::int64_t>({1, 1, 2, 2, 3});
  }
  const bool is_valid = axis.reach() <= axis.input && dice.below(3) == 0;
  return slide({1, axis.input, 1}, {axis.size}, {axis.stride}, {axis.dilation},
               is_valid ? Padding::valid : Padding::same)[0];
}

ConvolutionSizes some_convolution(CaseDice& dice) {
  ConvolutionSizes sizes{dice.among<std::int64_t>({1, 2, 3, 5}), some_width(dice), some_width(dice),
                         1};
  const std::size_t rank = 1 + dice.below(3);
  const bool is_square = dice.below(2) == 0;
  for (std::size_t a = 0; a < rank; ++a) {
    sizes.window.push_back(a > 0 && is_square ? sizes.window[0] : some_axis(dice, rank));
  }
  switch (dice.below(5)) {
    case 0: sizes.is_transposed = true; break;
    case 1:
      sizes.groups = dice.among<std::int64_t>({2, 3, 4});
      sizes.channels *= sizes.groups;
      sizes.filters *= sizes.groups;
      break;
    case 2:
      sizes.groups = sizes.channels;
      sizes.filters = sizes.channels * dice.among<std::int64_t>({1, 1, 2, 3});
      break;
    default: break;
  }
  return sizes;
}

/// A large matrix takes other code.
ConvolutionSizes some_product(CaseDice& dice) {
  if (dice.below(4) > 0) return {some_width(dice), some_width(dice), some_width(dice), 1};
  const auto channels = dice.among<std::int64_t>({3, 65, 513, 1024, 4099});
  return {dice.among<std::int64_t>({1, 2, 3, 7}), channels, 270'000 / channels + some_width(dice),
          1};
}

TensorId plain_product(Graph& graph, TensorId x, TensorId w) {
  const Shape shape = graph.shape(x);
  const TensorId terms = multiply(graph, reshape(graph, x, {shape[0], shape[1], 1}), w);
  return reshape(graph, reduce(graph, Reduction::sum, terms, {1}), {shape[0], graph.shape(w)[1]});
}

/// Keras's formulas. `from_x` and `from_h` have their biases.
TensorIds plain_step(Graph& graph, Cell cell, TensorId from_x, TensorId from_h,
                     const TensorIds& states) {
  const auto sum = [&](TensorId a, TensorId b) { return binary(graph, ScalarOp::add, a, b); };
  const auto gate = [&](TensorId x) { return unary(graph, ScalarOp::sigmoid, x); };
  const auto tanh = [&](TensorId x) { return unary(graph, ScalarOp::tanh, x); };
  if (cell == Cell::tanh) return {tanh(sum(from_x, from_h))};
  if (cell == Cell::relu) return {unary(graph, ScalarOp::relu, sum(from_x, from_h))};
  if (cell == Cell::lstm) {
    const TensorIds z = split(graph, sum(from_x, from_h), 1, 4);
    const TensorId c =
        sum(multiply(graph, gate(z[1]), states[1]), multiply(graph, gate(z[0]), tanh(z[2])));
    return {multiply(graph, gate(z[3]), tanh(c)), c};
  }
  const TensorIds x = split(graph, from_x, 1, 3), h = split(graph, from_h, 1, 3);
  const TensorId update = gate(sum(x[0], h[0]));
  const TensorId candidate = tanh(sum(x[2], multiply(graph, gate(sum(x[1], h[1])), h[2])));
  return {sum(multiply(graph, update, states[0]),
              multiply(graph, affine(graph, update, -1, 1), candidate))};
}

/// The last states and then each step's output, side by side.
TensorId plain_recurrence(Graph& graph, const Recurrent& p, const TensorIds& in) {
  TensorIds biases{in[3]};
  if (p.cell == Cell::gru) biases = {slice(graph, in[3], 0, 0, 1), slice(graph, in[3], 0, 1, 1)};
  TensorIds states(in.begin() + 4, in.end());
  TensorIds outputs;
  for (std::int64_t step = 0; step < p.steps; ++step) {
    const TensorId x = reshape(graph, slice(graph, in[0], 1, step, 1), {p.batch, p.features});
    TensorId from_h = plain_product(graph, states[0], in[2]);
    if (biases.size() > 1) from_h = binary(graph, ScalarOp::add, from_h, biases[1]);
    const TensorId from_x = binary(graph, ScalarOp::add, plain_product(graph, x, in[1]), biases[0]);
    states = plain_step(graph, p.cell, from_x, from_h, states);
    outputs.push_back(states[0]);
  }
  states.insert(states.end(), outputs.begin(), outputs.end());
  return concatenate(graph, states, 1);
}

LibraryCase some_recurrence(CaseDice& dice) {
  // The CPU has its own routine for an LSTM that is not this wide.
  constexpr std::int64_t kManyUnits = 261;
  const std::size_t cell = dice.below(4);
  const Recurrent p{.cell = static_cast<Cell>(cell),
                    .batch = dice.among<std::int64_t>({1, 2, 3, 5, 9}),
                    .steps = dice.among<std::int64_t>({1, 2, 3, 5}),
                    .features = some_width(dice),
                    .units = dice.below(12) == 0 ? kManyUnits : some_width(dice)};
  const auto scale = [](std::int64_t rows) { return rows > 16 ? 1.0F / 32 : 0.25F; };
  const Case served = recurrence_case(
      fmt::format("{} of {} on {}", Names{"tanh cell", "ReLU cell", "LSTM", "GRU"}[cell],
                  counted(p.units, "unit"), to_string({p.batch, p.steps, p.features})),
      p, scale(p.features), scale(p.units));
  Case plain = served;
  plain.build = [p](Graph& graph, const TensorIds& in, DataType) {
    return TensorIds(2, plain_recurrence(graph, p, in));
  };
  return {served,
          [plain](const Arrays& inputs, const std::vector<float>& /*cotangent*/, Device& cpu) {
            return CaseRunner(plain, cpu, DataType::f32, CaseRunner::Memory::planned).run(inputs);
          }};
}

}  // namespace

LibraryCase library_case(const ConvolutionSizes& sizes) {
  const Shape x = input_shape(sizes.window, sizes.batch, sizes.channels);
  const Shape y = output_shape(sizes.window, sizes.batch, sizes.filters);
  const Shape w = filter_shape_of(sizes);
  const bool is_transposed = sizes.is_transposed;
  const char* kind = sizes.window.empty() ? "product" : "convolution";
  const Case problem = single(
      fmt::format("{}{} of {} with {} to {}", is_transposed ? "transposed " : "", kind,
                  to_string(is_transposed ? y : x), to_string(w), to_string(is_transposed ? x : y)),
      {activations(is_transposed ? y : x), weights(w)}, [sizes](Graph& graph, const TensorIds& in) {
        if (sizes.window.empty()) return matmul(graph, in[0], in[1]);
        return sizes.is_transposed ? convolve_transposed(graph, in[0], in[1], sizes.window)
                                   : convolve(graph, in[0], in[1], sizes.window, sizes.groups);
      });
  return {problem,
          [sizes](const Arrays& inputs, const std::vector<float>& cotangent, Device& /*cpu*/) {
            if (sizes.is_transposed) {
              const Arrays by = derivatives_of(sizes, cotangent, inputs[1], inputs[0]);
              return CaseRunner::Results{{by[0]}, {by[2], by[1]}};
            }
            const Arrays by = derivatives_of(sizes, inputs[0], inputs[1], cotangent);
            return CaseRunner::Results{{by[2]}, {by[0], by[1]}};
          }};
}

LibraryCase library_case(unsigned seed) {
  CaseDice dice(seed);
  if (seed % 6 == 0) return some_recurrence(dice);
  while (true) {
    const ConvolutionSizes sizes = seed % 6 == 1 ? some_product(dice) : some_convolution(dice);
    const std::int64_t positions = element_count(output_shape(sizes.window, sizes.batch, 1));
    if (positions * element_count(filter_shape_of(sizes)) <= kMostPlainProducts) {
      return library_case(sizes);
    }
  }
}

std::vector<LibraryCase> library_cases(unsigned seeds) {
  std::vector<LibraryCase> cases;
  // oneDNN 2.6 gives wrong weight gradients for these shallow volumes in bf16.
  using Volume = std::pair<Shape, std::int64_t>;
  for (const auto& [x, side] :
       {Volume{{2, 4, 4, 4, 1}, 4}, Volume{{1, 5, 12, 12, 16}, 7}, Volume{{2, 3, 3, 3, 64}, 3}}) {
    const Window window = slide(x, Shape(3, side), {2, 2, 2}, {1, 1, 1}, Padding::same);
    cases.push_back(library_case(ConvolutionSizes{x[0], x.back(), 4, 1, window}));
  }
  for (unsigned seed = 0; seed < seeds; ++seed) cases.push_back(library_case(seed));
  return cases;
}

double plain_error(const LibraryCase& problem, Device& device, Precision precision, Device& cpu) {
  CaseRunner runner(problem, device, activation_type(precision), CaseRunner::Memory::guarded,
                    FusionTarget::unfused());
  const Arrays inputs = runner.inputs(0);
  return worst_error(runner.run(inputs), problem.plainly(inputs, runner.cotangent(), cpu));
}

double plain_tolerance(Precision precision) {
  return precision == Precision::bf16 ? 1e-2 : parity_tolerance(precision);
}

}  // namespace trainer
