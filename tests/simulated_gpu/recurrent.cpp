#include "simulated_gpu/recurrent.h"

#include <algorithm>
#include <array>
#include <complex>
#include <numeric>

namespace simulated_gpu {
namespace {

// A tiny imaginary part carries a derivative through the cell, so no gradient is written by hand.
using Number = std::complex<double>;
constexpr double kNudge = 1e-30;

/// The linear layers' results, then c and h.
using CellInputs = std::array<Number, 10>;
struct CellOutputs {
  Number h, c;
};

Number sigmoid(Number v) { return 0.5 + 0.5 * std::tanh(0.5 * v); }

CellOutputs cell(const Recurrent& r, const CellInputs& in) {
  const std::size_t gates = r.gates();
  const auto sum = [&](std::size_t gate) { return in[gate] + in[gates + gate]; };
  if (r.mode == CUDNN_RNN_TANH) return {std::tanh(sum(0))};
  if (r.mode == CUDNN_RNN_RELU) return {sum(0).real() > 0 ? sum(0) : 0};
  if (r.mode == CUDNN_LSTM) {
    const Number c = sigmoid(sum(1)) * in[2 * gates] + sigmoid(sum(0)) * std::tanh(sum(2));
    return {sigmoid(sum(3)) * std::tanh(c), c};
  }
  const Number reset = sigmoid(sum(0));
  const Number update = sigmoid(sum(1));
  return {(1.0 - update) * std::tanh(in[2] + reset * in[5]) + update * in[2 * gates + 1]};
}

/// The h that enters a step, which is counted through the whole batch.
const double* h_before(const Recurrent& r, const Numbers& first_h, const Numbers& y, int step) {
  return step % r.steps == 0 ? &first_h[step / r.steps * r.units] : &y[(step - 1) * r.units];
}

/// Turns the gradients of one unit's h and c after a step into those before it, as far as they
/// bypass the linear layers, and that unit's kept results into their gradients.
void backward_through_cell(const Recurrent& r, double* kept, double h, double& dh, double& dc) {
  const int count = r.kept_per_unit();
  CellInputs in{};
  std::copy_n(kept, count, in.begin());
  in.at(count) = h;
  Numbers slopes;
  for (int i = 0; i <= count; ++i) {
    CellInputs nudged = in;
    nudged.at(i).imag(kNudge);
    const CellOutputs out = cell(r, nudged);
    slopes.push_back((out.h.imag() * dh + out.c.imag() * dc) / kNudge);
  }
  std::copy_n(slopes.begin(), count - 1, kept);
  dc = slopes[count - 1];
  dh = slopes[count];
}

void add_scaled(double* to, const double* from, int count, double factor) {
  for (int i = 0; i < count; ++i) to[i] += factor * from[i];
}

}  // namespace

int Recurrent::gates() const {
  if (mode == CUDNN_LSTM) return 4;
  return mode == CUDNN_GRU ? 3 : 1;
}

Numbers Recurrent::forward(const Weights& weights, const Numbers& x, States& states,
                           Numbers& kept) const {
  const Numbers first_h = states.h;
  Numbers y(batch * steps * units);
  for (int step = 0; step < batch * steps; ++step) {
    const double* h = h_before(*this, first_h, y, step);
    for (int u = 0; u < units; ++u) {
      const int state = step / steps * units + u;
      CellInputs in{};
      for (int id = 0; id < 2 * gates(); ++id) {
        const double* row = &weights[id].matrix[u * width_of(id)];
        const double* factor = id < gates() ? &x[step * features] : h;
        in.at(id) = std::inner_product(row, row + width_of(id), factor, weights[id].bias[u]);
      }
      in.at(2 * gates()) = states.c[state];
      in.at(2 * gates() + 1) = h[u];
      for (int i = 0; i < kept_per_unit(); ++i) kept.push_back(in.at(i).real());
      const CellOutputs out = cell(*this, in);
      y[step * units + u] = states.h[state] = out.h.real();
      states.c[state] = out.c.real();
    }
  }
  return y;
}

Numbers Recurrent::backward_data(const Weights& weights, const States& first, const Numbers& y,
                                 const Numbers& dy, States& gradients, Numbers& kept) const {
  Numbers dx(batch * steps * features);
  for (int step = batch * steps - 1; step >= 0; --step) {
    const int state = step / steps * units;
    const auto kept_for = [&](int u) { return &kept[(step * units + u) * kept_per_unit()]; };
    double* dh = &gradients.h[state];
    for (int u = 0; u < units; ++u) {
      if (step % steps == 0) kept_for(u)[2 * gates()] = first.c[state + u];
      dh[u] += dy[step * units + u];
      backward_through_cell(*this, kept_for(u), h_before(*this, first.h, y, step)[u], dh[u],
                            gradients.c[state + u]);
    }
    for (int id = 0; id < 2 * gates(); ++id) {
      double* to = id < gates() ? &dx[step * features] : dh;
      for (int u = 0; u < units; ++u) {
        add_scaled(to, &weights[id].matrix[u * width_of(id)], width_of(id), kept_for(u)[id]);
      }
    }
  }
  return dx;
}

void Recurrent::add_weight_gradients(const Numbers& x, const Numbers& first_h, const Numbers& y,
                                     const Numbers& kept, Weights& gradients) const {
  for (int step = 0; step < batch * steps; ++step) {
    for (int id = 0; id < 2 * gates(); ++id) {
      const double* factor = id < gates() ? &x[step * features] : h_before(*this, first_h, y, step);
      for (int u = 0; u < units; ++u) {
        const double slope = kept[(step * units + u) * kept_per_unit() + id];
        add_scaled(&gradients[id].matrix[u * width_of(id)], factor, width_of(id), slope);
        gradients[id].bias[u] += slope;
      }
    }
  }
}

}  // namespace simulated_gpu
