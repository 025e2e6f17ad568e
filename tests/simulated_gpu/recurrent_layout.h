#pragma once

// A recurrent layer as the real cuDNN's descriptors state it, and how it lies in memory.

#include <cstdint>

#include "simulated_gpu/cudnn_handle.h"
#include "simulated_gpu/recurrent.h"

namespace simulated_gpu {

/// Each `require` refuses a descriptor that does not fit, or that is not modelled.
struct RecurrentLayout : Recurrent {
  RecurrentLayout(cudnnHandle_t handle, cudnnRNNDescriptor_t cell);
  /// Takes the batch and the steps from x.
  RecurrentLayout(cudnnHandle_t handle, cudnnRNNDescriptor_t cell, cudnnRNNDataDescriptor_t x);
  void require_sequences(cudnnRNNDataDescriptor_t sequences, int width) const;
  void require_state(cudnnTensorDescriptor_t state) const;

  std::size_t bytes_of(std::size_t count) const { return count * size_of(storage); }
  std::size_t state_count() const { return static_cast<std::size_t>(batch) * units; }
  std::size_t x_count() const { return static_cast<std::size_t>(batch) * steps * features; }
  std::size_t y_count() const { return state_count() * steps; }
  std::size_t workspace_bytes(bool training) const { return (training ? 3000 : 1000) + y_count(); }

  /// A null array reads as zeros, and is not written.
  Numbers read(const void* array, std::size_t count, bool is_factor = false) const;
  void write(void* array, const Numbers& values) const;

  /// The weight space is opaque, so its pieces lie in reverse order, with gaps.
  std::size_t bias_offset(int id) const;
  std::size_t matrix_offset(int id) const { return bias_offset(id) + bytes_of(units + 1); }
  std::size_t weight_bytes() const { return bias_offset(-1); }
  Weights read_weights(const void* space, bool are_factors) const;
  void write_weights(void* space, const Weights& weights) const;

  /// The reserve starts with the call that last wrote it.
  enum class Stage : std::uint64_t { forward = 0x6472'6177'726f'66, backward_data };
  /// As many as the real cuDNN keeps. Except in a GRU, a gate's two halves share a place: only
  /// their sum matters, and their gradients are equal. What the cell never reads has the place -1.
  int reserved_per_unit() const;
  int reserved_place(int kept) const;
  std::size_t reserve_bytes() const;
  Numbers read_reserve(const void* reserve, Stage expected) const;
  void write_reserve(void* reserve, Stage stage, const Numbers& kept) const;

  cudnnDataType_t type{};
  Storage storage = Storage::f32;
  Narrowing narrowing = Narrowing::none;
};

}  // namespace simulated_gpu
