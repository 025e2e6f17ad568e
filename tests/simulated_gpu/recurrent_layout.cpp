#include "simulated_gpu/recurrent_layout.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "simulated_gpu/cards.h"

namespace simulated_gpu {
namespace {

struct Sequences {
  explicit Sequences(cudnnRNNDataDescriptor_t descriptor) {
    cudnnRNNDataLayout_t layout{};
    double padding = 0;
    const auto query = [&](int room, int* lengths) {
      described(cudnnGetRNNDataDescriptor(descriptor, &type, &layout, &steps, &batch, &width, room,
                                          lengths, &padding));
    };
    query(0, nullptr);
    std::vector<int> lengths(batch);
    query(batch, lengths.data());
    require(layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED &&
                std::ranges::count(lengths, steps) == batch,
            "sequences that are not batch-major and of full length, which are not modelled");
  }

  cudnnDataType_t type{};
  int steps = 0;
  int batch = 0;
  int width = 0;
};

}  // namespace

RecurrentLayout::RecurrentLayout(cudnnHandle_t handle, cudnnRNNDescriptor_t cell) {
  require_current(handle->card, "a cuDNN handle");
  cudnnRNNAlgo_t algorithm{};
  cudnnRNNBiasMode_t biases{};
  cudnnDirectionMode_t direction{};
  cudnnRNNInputMode_t input{};
  cudnnDataType_t sums{};
  cudnnMathType_t math{};
  int projection = 0;
  int layers = 0;
  cudnnDropoutDescriptor_t dropout = nullptr;
  std::uint32_t flags = 0;
  described(cudnnGetRNNDescriptor_v8(cell, &algorithm, &mode, &biases, &direction, &input, &type,
                                     &sums, &math, &features, &units, &projection, &layers,
                                     &dropout, &flags));
  require(algorithm == CUDNN_RNN_ALGO_STANDARD && biases == CUDNN_RNN_DOUBLE_BIAS &&
              direction == CUDNN_UNIDIRECTIONAL && input == CUDNN_LINEAR_INPUT &&
              sums == CUDNN_DATA_FLOAT && projection == units && layers == 1,
          "a kind of recurrent layer that is not modelled");
  require(dropout != nullptr, "a recurrent layer without a dropout descriptor");
  require((flags & CUDNN_RNN_PADDED_IO_ENABLED) != 0, "unpacked sequences without padded I/O");
  storage = storage_of(type);
  const int capability = capability_of(handle->card);
  require(storage != Storage::bf16 || (settings().cudnn_version >= 90000 && capability >= 80),
          "a recurrent layer in bf16, which needs cuDNN 9 and Ampere");
  narrowing = narrowing_for(storage, math, capability);
}

RecurrentLayout::RecurrentLayout(cudnnHandle_t handle, cudnnRNNDescriptor_t cell,
                                 cudnnRNNDataDescriptor_t x)
    : RecurrentLayout(handle, cell) {
  const Sequences given(x);
  batch = given.batch;
  steps = given.steps;
  require(steps <= 65'535, "a sequence of more than 65,535 steps");
  require_sequences(x, features);
}

void RecurrentLayout::require_sequences(cudnnRNNDataDescriptor_t sequences, int width) const {
  const Sequences given(sequences);
  require(
      given.type == type && given.batch == batch && given.steps == steps && given.width == width,
      "sequences of the wrong type or shape");
}

void RecurrentLayout::require_state(cudnnTensorDescriptor_t state) const {
  cudnnDataType_t given{};
  int rank = 0;
  std::array<int, 3> sizes{};
  std::array<int, 3> strides{};
  described(cudnnGetTensorNdDescriptor(state, 3, &given, &rank, sizes.data(), strides.data()));
  require(given == type && rank == 3 && sizes == std::array{1, batch, units} &&
              strides == std::array{batch * units, units, 1},
          "a state that is not a packed (layers, batch, units) of the layer's type");
}

Numbers RecurrentLayout::read(const void* array, std::size_t count, bool is_factor) const {
  if (!array) return Numbers(count);
  return read_factors(array, count, storage, is_factor ? narrowing : Narrowing::none);
}

void RecurrentLayout::write(void* array, const Numbers& values) const {
  for (std::size_t i = 0; array && i < values.size(); ++i) {
    write_result(array, i, storage, values[i]);
  }
}

std::size_t RecurrentLayout::bias_offset(int id) const {
  std::size_t count = 0;
  for (int later = id + 1; later < 2 * gates(); ++later) count += units * (width_of(later) + 1) + 3;
  return bytes_of(count);
}

Recurrent::Weights RecurrentLayout::read_weights(const void* space, bool are_factors) const {
  const auto* start = static_cast<const std::byte*>(space);
  Weights weights;
  for (int id = 0; id < 2 * gates(); ++id) {
    weights.push_back({read(start + matrix_offset(id), units * width_of(id), are_factors),
                       read(start + bias_offset(id), units)});
  }
  return weights;
}

void RecurrentLayout::write_weights(void* space, const Weights& weights) const {
  auto* start = static_cast<std::byte*>(space);
  for (int id = 0; id < 2 * gates(); ++id) {
    write(start + matrix_offset(id), weights[id].matrix);
    write(start + bias_offset(id), weights[id].bias);
  }
}

int RecurrentLayout::reserved_per_unit() const {
  if (mode == CUDNN_GRU) return 6;
  return mode == CUDNN_LSTM ? 5 : 1;
}

int RecurrentLayout::reserved_place(int kept) const {
  if (kept == 2 * gates()) return mode == CUDNN_LSTM ? 4 : -1;
  return mode == CUDNN_GRU ? kept : kept % gates();
}

std::size_t RecurrentLayout::reserve_bytes() const {
  const std::size_t unused = settings().faults.large_reserve ? 1U << 18U : 0;
  return sizeof(Stage) + bytes_of(y_count() * reserved_per_unit()) + unused;
}

Numbers RecurrentLayout::read_reserve(const void* reserve, Stage expected) const {
  const auto* stage = static_cast<const Stage*>(reserve);
  require(*stage == expected, expected == Stage::forward
                                  ? "a reserve that is not fresh from a training forward pass"
                                  : "a reserve that has not been through the data's gradient");
  const Numbers reserved = read(stage + 1, y_count() * reserved_per_unit());
  Numbers kept(y_count() * kept_per_unit());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const auto id = static_cast<int>(i % kept_per_unit());
    const int place = reserved_place(id);
    const bool is_second_half = place != id && id < 2 * gates();
    if (place < 0 || (is_second_half && expected == Stage::forward)) continue;
    kept[i] = reserved[i / kept_per_unit() * reserved_per_unit() + place];
  }
  return kept;
}

void RecurrentLayout::write_reserve(void* reserve, Stage stage, const Numbers& kept) const {
  std::memset(reserve, 0, reserve_bytes());
  *static_cast<Stage*>(reserve) = stage;
  Numbers reserved(y_count() * reserved_per_unit());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const int place = reserved_place(static_cast<int>(i % kept_per_unit()));
    if (place < 0) continue;
    double& value = reserved[i / kept_per_unit() * reserved_per_unit() + place];
    value = kept[i] + (stage == Stage::forward ? value : 0);
  }
  write(static_cast<Stage*>(reserve) + 1, reserved);
}

}  // namespace simulated_gpu
