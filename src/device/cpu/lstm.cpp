// An LSTM whose weights fit the cache. Samples do not meet, so a thread takes a few dozen of them
// through all steps, and never waits for another.

#include <algorithm>

#include "device/cpu/own_routine.h"
#include "device/cpu/product.h"
#include "device/cpu/routines.h"
#include "device/cpu/vectorize.h"
#include "graph/operations/neural/recurrent.h"

namespace trainer {
namespace {

using Pass = Recurrent::Pass;
using kernels::hyperbolic_tangent;
using kernels::sigmoid;

/// Turns one sample's sums into its gates, in place, and gives its next states.
void advance(std::int64_t units, float* gates, const float* bias, const float* old_c, float* c,
             float* h) {
#pragma omp simd
  for (std::int64_t u = 0; u < units; ++u) {
    const auto sum = [&](int gate) { return gates[gate * units + u] + bias[gate * units + u]; };
    const float input = sigmoid(sum(0)), forget = sigmoid(sum(1));
    const float candidate = hyperbolic_tangent(sum(2)), output = sigmoid(sum(3));
    gates[u] = input;
    gates[units + u] = forget;
    gates[2 * units + u] = candidate;
    gates[3 * units + u] = output;
    const float state = forget * old_c[u] + input * candidate;
    c[u] = state;
    h[u] = output * hyperbolic_tangent(state);
  }
}

/// Gives the gradients of the gates' sums, and turns dc into that of the step before.
void retreat(std::int64_t units, const float* gates, const float* old_c, const float* c,
             const float* dy, const float* dh, float* dc, float* gradients) {
#pragma omp simd
  for (std::int64_t u = 0; u < units; ++u) {
    const float input = gates[u], forget = gates[units + u];
    const float candidate = gates[2 * units + u], output = gates[3 * units + u];
    const float squashed = hyperbolic_tangent(c[u]), from_h = dy[u] + dh[u];
    const float from_c = dc[u] + from_h * output * (1 - squashed * squashed);
    gradients[u] = from_c * candidate * input * (1 - input);
    gradients[units + u] = from_c * old_c[u] * forget * (1 - forget);
    gradients[2 * units + u] = from_c * input * (1 - candidate * candidate);
    gradients[3 * units + u] = from_h * squashed * output * (1 - output);
    dc[u] = from_c * forget;
  }
}

class Lstm : public Routine {
 public:
  Lstm(const Recurrent& p, int threads)
      : p_(p),
        parts_(static_cast<int>(std::min<std::int64_t>(threads, p.batch))),
        gates_(4 * p.units),
        joined_(p.units + p.features),
        padded_(blocks_in(joined_, 8) * 8),
        kept_(gates_ + p.units),
        by_one_(multiples(std::max(gates_, joined_), 1)),
        by_joined_(multiples(kRows, padded_)),
        by_kept_(multiples(kRows, kept_)) {
    const bool is_backward = p.pass == Pass::backward;
    own_.add(is_backward ? gates_ * padded_ : joined_ * (gates_ + kSkew));
    inputs_ = own_.add(kRows * padded_);
    step_ = own_.add(kRows * (is_backward ? padded_ : kept_));
    gradients_ = own_.add(is_backward ? kRows * kept_ : 0);
    weight_sums_ = own_.add(is_backward ? joined_ * gates_ : 0);
    bias_sums_ = own_.add(is_backward ? gates_ : 0);
  }

  std::size_t workspace_bytes() const override { return parts_ * own_.size() * sizeof(float); }

  void run(const Operands& io, std::byte* workspace) override {
    const RecurrentOperands operands(p_, io);
    const Arrays v(operands.values), d(operands.gradients);
    auto* all = reinterpret_cast<float*>(workspace);
    in_parallel(parts_, [&](int part) {
      float* own = all + part * own_.size();
      lay_out_weights(v, own);
      const Stretch mine(p_.batch, part, parts_);
      for (std::int64_t first = mine.begin; first < mine.end; first += kRows) {
        const Block block{first, std::min(kRows, mine.end - first), own,
                          static_cast<float*>(operands.reserve)};
        p_.pass == Pass::backward ? backward(v, d, block) : forward(v, block);
      }
    });
    if (p_.pass != Pass::backward) return;
    const auto total = [&](std::int64_t offset, float* to, std::int64_t rows) {
      sum_parts(all + offset, own_.size(), parts_, rows * gates_, {to});
    };
    total(weight_sums_, d.recurrent_kernel, p_.units);
    total(weight_sums_ + p_.units * gates_, d.kernel, p_.features);
    total(bias_sums_, d.bias, 1);
  }

 private:
  static constexpr std::int64_t kRows = 2 * Product::kRowGrain;
  /// Keeps a column of the weights out of a single set of the cache.
  static constexpr std::int64_t kSkew = 16;

  struct Arrays {
    explicit Arrays(const RecurrentOperands::Arrays& a)
        : x(as(a.x)),
          kernel(as(a.kernel)),
          recurrent_kernel(as(a.recurrent_kernel)),
          bias(as(a.bias)),
          first_h(as(a.first_h)),
          first_c(as(a.first_c)),
          y(as(a.y)),
          last_h(as(a.last_h)),
          last_c(as(a.last_c)) {}
    static float* as(void* array) { return static_cast<float*>(array); }
    float *x, *kernel, *recurrent_kernel, *bias, *first_h, *first_c, *y, *last_h, *last_c;
  };
  struct Block {
    std::int64_t first, count;
    float *own, *reserve;
  };

  /// Both kernels as one matrix for h and x side by side. Backward takes it transposed.
  void lay_out_weights(const Arrays& v, float* own) const {
    std::fill_n(own, own_.size(), 0.0F);
    if (p_.pass == Pass::backward) {
      transpose({{v.recurrent_kernel}, gates_}, p_.units, gates_, own, padded_);
      return transpose({{v.kernel}, gates_}, p_.features, gates_, own + p_.units, padded_);
    }
    for (std::int64_t k = 0; k < joined_; ++k) {
      const float* row =
          k < p_.units ? v.recurrent_kernel + k * gates_ : v.kernel + (k - p_.units) * gates_;
      std::copy_n(row, gates_, own + k * (gates_ + kSkew));
    }
  }

  /// A row of gates and c for each sample. Inference has only the running step's.
  float* kept_at(const Block& block, std::int64_t step) const {
    if (!block.reserve) return block.own + step_;
    return block.reserve + (block.first * p_.steps + step * block.count) * kept_;
  }

  const float* c_before(const Arrays& v, const Block& block, std::int64_t step,
                        std::int64_t row) const {
    if (step == 0) return v.first_c + (block.first + row) * p_.units;
    return kept_at(block, step - 1) + row * kept_ + gates_;
  }

  void gather_inputs(const Arrays& v, const Block& block, std::int64_t step) const {
    for (std::int64_t row = 0; row < block.count; ++row) {
      const std::int64_t sample = block.first + row, at = sample * p_.steps + step;
      float* to = block.own + inputs_ + row * padded_;
      std::copy_n(step == 0 ? v.first_h + sample * p_.units : v.y + (at - 1) * p_.units, p_.units,
                  to);
      std::copy_n(v.x + at * p_.features, p_.features, to + p_.units);
    }
  }

  void forward(const Arrays& v, const Block& block) const {
    for (std::int64_t step = 0; step < p_.steps; ++step) {
      float* kept = kept_at(block, step);
      gather_inputs(v, block, step);
      Product{.rows = block.count,
              .columns = gates_,
              .depth = joined_,
              .a = block.own + inputs_,
              .a_rows = by_joined_.data(),
              .a_depth = by_one_.data(),
              .b = block.own,
              .b_stride = gates_ + kSkew,
              .c = kept,
              .c_stride = kept_}
          .run();
      vectorize([&](auto /*widest*/) {
        for (std::int64_t row = 0; row < block.count; ++row) {
          advance(p_.units, kept + row * kept_, v.bias, c_before(v, block, step, row),
                  kept + row * kept_ + gates_,
                  v.y + ((block.first + row) * p_.steps + step) * p_.units);
        }
      });
    }
    for (std::int64_t row = 0; row < block.count; ++row) {
      const std::int64_t sample = block.first + row;
      std::copy_n(v.y + ((sample + 1) * p_.steps - 1) * p_.units, p_.units,
                  v.last_h + sample * p_.units);
      std::copy_n(c_before(v, block, p_.steps, row), p_.units, v.last_c + sample * p_.units);
    }
  }

  void backward(const Arrays& v, const Arrays& d, const Block& block) const {
    const std::int64_t units = p_.units, states = block.first * units;
    float* from_later = block.own + step_;  // The gradients of h and x, side by side.
    float* gradients = block.own + gradients_;
    float* dc = d.first_c + states;
    std::copy_n(d.last_c + states, block.count * units, dc);
    for (std::int64_t row = 0; row < block.count; ++row) {
      std::copy_n(d.last_h + states + row * units, units, from_later + row * padded_);
    }
    for (std::int64_t step = p_.steps; step-- > 0;) {
      float* kept = kept_at(block, step);
      const auto at = [&](std::int64_t row) { return (block.first + row) * p_.steps + step; };
      vectorize([&](auto /*widest*/) {
        float* bias_sums = block.own + bias_sums_;
        for (std::int64_t row = 0; row < block.count; ++row) {
          const float* gates = kept + row * kept_;
          float* to = gradients + row * kept_;
          retreat(units, gates, c_before(v, block, step, row), gates + gates_,
                  d.y + at(row) * units, from_later + row * padded_, dc + row * units, to);
          std::transform(to, to + gates_, bias_sums, bias_sums, std::plus{});
        }
      });
      Product{.rows = block.count,
              .columns = padded_,
              .depth = gates_,
              .a = gradients,
              .a_rows = by_kept_.data(),
              .a_depth = by_one_.data(),
              .b = block.own,
              .b_stride = padded_,
              .c = from_later,
              .c_stride = padded_}
          .run();
      for (std::int64_t row = 0; row < block.count; ++row) {
        std::copy_n(from_later + row * padded_ + units, p_.features, d.x + at(row) * p_.features);
      }
      gather_inputs(v, block, step);
      Product{.rows = joined_,
              .columns = gates_,
              .depth = block.count,
              .a = block.own + inputs_,
              .a_rows = by_one_.data(),
              .a_depth = by_joined_.data(),
              .b = gradients,
              .b_stride = kept_,
              .c = block.own + weight_sums_,
              .c_stride = gates_,
              .accumulates = true}
          .run();
    }
    for (std::int64_t row = 0; row < block.count; ++row) {
      std::copy_n(from_later + row * padded_, units, d.first_h + states + row * units);
    }
  }

  Recurrent p_;
  int parts_;
  std::int64_t gates_, joined_, padded_, kept_;  ///< The widths of rows.
  Offsets by_one_, by_joined_, by_kept_;
  RoutineScratch own_;  ///< The weights come first.
  std::int64_t inputs_ = 0, step_ = 0, gradients_ = 0, weight_sums_ = 0, bias_sums_ = 0;
};

}  // namespace

std::int64_t own_lstm_reserve(const Recurrent& p) {
  constexpr std::int64_t kMostWeights = 1 << 18;  // They must fit a core's cache.
  const bool is_small = (p.features + p.units) * p.gates() * p.units <= kMostWeights;
  return p.cell == Cell::lstm && is_small ? (p.gates() + 1) * p.units : 0;
}

std::unique_ptr<Routine> make_lstm(const Recurrent& p, int threads) {
  if (own_lstm_reserve(p) == 0) return nullptr;
  return std::make_unique<Lstm>(p, threads);
}

}  // namespace trainer
