// The calls of cuDNN's RNN v8 interface that take a handle.

#include <algorithm>
#include <array>
#include <cstring>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/memory.h"
#include "simulated_gpu/recurrent_layout.h"
#include "simulated_gpu/streams.h"

using namespace simulated_gpu;

namespace {

using Stage = RecurrentLayout::Stage;

/// Checks a call's memory, and queues its work.
class Call {
 public:
  Call(const RecurrentLayout& layout, const std::int32_t* lengths) : r_(layout), lengths_(lengths) {
    reads({"the sequences' lengths", lengths, r_.batch * sizeof *lengths});
  }

  void reads(const Range& range) { add(read_, range); }
  void writes(const Range& range) { add(written_, range); }

  Range x(const void* data) const { return {"x or dx", data, r_.bytes_of(r_.x_count())}; }
  Range y(const void* data) const { return {"y or dy", data, r_.bytes_of(r_.y_count())}; }
  Range weights(const void* data, std::size_t bytes) const {
    require(bytes >= r_.weight_bytes(), "a weight space that is too small");
    return {"a weight space", data, bytes};
  }
  Range reserve(const void* data, std::size_t bytes) const {
    require(bytes >= r_.reserve_bytes(), "a reserve that is too small");
    return {"the reserve", data, bytes};
  }

  /// Any of them may be null.
  void takes_states(cudnnTensorDescriptor_t shape, std::initializer_list<const void*> read,
                    const void* written) {
    r_.require_state(shape);
    const std::size_t bytes = r_.bytes_of(r_.state_count());
    for (const void* state : read) {
      if (state) reads({"a state", state, bytes});
    }
    if (written) writes({"a state", written, bytes});
  }

  cudnnStatus_t start(cudnnHandle_t handle, bool training, void* workspace, std::size_t bytes,
                      const std::function<void()>& work) {
    require(bytes >= r_.workspace_bytes(training), "a workspace that is too small for the layer");
    writes({"cuDNN's workspace", workspace, bytes});
    for (const Range& range : written_) {
      for (const Range& other : read_) require_apart(range, {other});
      read_.push_back(range);
    }
    enqueue_arithmetic(handle->stream, [=, r = r_, lengths = lengths_] {
      require(std::count(lengths, lengths + r.batch, r.steps) == r.batch,
              "lengths on the device that differ from the descriptor's");
      std::memset(workspace, kNanByte, bytes);
      work();
    });
    return CUDNN_STATUS_SUCCESS;
  }

 private:
  static void add(std::vector<Range>& ranges, const Range& range) {
    require_on_device(range, 16);
    ranges.push_back(range);
  }

  RecurrentLayout r_;
  const std::int32_t* lengths_;
  std::vector<Range> read_, written_;
};

/// Cells without a c ignore what they are given for it.
template <class Pointer>
Pointer only_for_lstm(const Recurrent& r, Pointer c) {
  return r.mode == CUDNN_LSTM ? c : nullptr;
}

void describe(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rows, int columns) {
  const std::array sizes{1, rows, columns};
  const std::array strides{rows * columns, columns, 1};
  described(cudnnSetTensorNdDescriptor(tensor, type, 3, sizes.data(), strides.data()));
}

}  // namespace

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t /*descriptor*/,
                                        cudnnHandle_t handle, float rate, void* states,
                                        std::size_t /*bytes*/, unsigned long long /*seed*/) {
  require_current(handle->card, "a cuDNN handle");
  require(rate == 0 && !states, "cuDNN's own dropout, which is not modelled");
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t cell,
                                         std::size_t* bytes) {
  *bytes = RecurrentLayout(handle, cell).weight_bytes();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t cell,
                                      std::int32_t layer, std::size_t bytes, const void* space,
                                      std::int32_t id, cudnnTensorDescriptor_t matrix,
                                      void** matrix_address, cudnnTensorDescriptor_t bias,
                                      void** bias_address) {
  const RecurrentLayout r(handle, cell);
  require(layer == 0 && id >= 0 && id < 2 * r.gates(), "a linear layer that the cell lacks");
  require(bytes >= r.weight_bytes(), "a weight space that is too small");
  require_on_device({"a weight space", space, bytes}, 16);
  auto* start = static_cast<std::byte*>(const_cast<void*>(space));
  *matrix_address = start + r.matrix_offset(id);
  *bias_address = start + r.bias_offset(id);
  describe(matrix, r.type, r.units, r.width_of(id));
  describe(bias, r.type, r.units, 1);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t cell,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x_shape,
                                        std::size_t* workspace_bytes, std::size_t* reserve_bytes) {
  const RecurrentLayout r(handle, cell, x_shape);
  const bool training = mode == CUDNN_FWD_MODE_TRAINING;
  *workspace_bytes = r.workspace_bytes(training);
  *reserve_bytes = training ? r.reserve_bytes() : 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t cell,
                              cudnnForwardMode_t mode, const std::int32_t* lengths,
                              cudnnRNNDataDescriptor_t x_shape, const void* x,
                              cudnnRNNDataDescriptor_t y_shape, void* y,
                              cudnnTensorDescriptor_t h_shape, const void* hx, void* hy,
                              cudnnTensorDescriptor_t c_shape, const void* cx, void* cy,
                              std::size_t weight_bytes, const void* weights,
                              std::size_t workspace_bytes, void* workspace,
                              std::size_t reserve_bytes, void* reserve) {
  const RecurrentLayout r(handle, cell, x_shape);
  r.require_sequences(y_shape, r.units);
  const bool training = mode == CUDNN_FWD_MODE_TRAINING;
  Call call(r, lengths);
  call.reads(call.x(x));
  call.reads(call.weights(weights, weight_bytes));
  call.writes(call.y(y));
  call.takes_states(h_shape, {hx}, hy);
  if (r.mode == CUDNN_LSTM) call.takes_states(c_shape, {cx}, cy);
  if (training) call.writes(call.reserve(reserve, reserve_bytes));

  return call.start(handle, training, workspace, workspace_bytes, [=] {
    Recurrent::States states{r.read(hx, r.state_count()),
                             r.read(only_for_lstm(r, cx), r.state_count())};
    Numbers kept;
    r.write(y,
            r.forward(r.read_weights(weights, true), r.read(x, r.x_count(), true), states, kept));
    r.write(hy, states.h);
    r.write(only_for_lstm(r, cy), states.c);
    if (training) r.write_reserve(reserve, Stage::forward, kept);
  });
}

cudnnStatus_t cudnnRNNBackwardData_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t cell, const std::int32_t* lengths,
    cudnnRNNDataDescriptor_t y_shape, const void* y, const void* dy,
    cudnnRNNDataDescriptor_t x_shape, void* dx, cudnnTensorDescriptor_t h_shape, const void* hx,
    const void* dhy, void* dhx, cudnnTensorDescriptor_t c_shape, const void* cx, const void* dcy,
    void* dcx, std::size_t weight_bytes, const void* weights, std::size_t workspace_bytes,
    void* workspace, std::size_t reserve_bytes, void* reserve) {
  const RecurrentLayout r(handle, cell, x_shape);
  r.require_sequences(y_shape, r.units);
  Call call(r, lengths);
  call.reads(call.y(y));
  call.reads(call.y(dy));
  call.reads(call.weights(weights, weight_bytes));
  call.writes(call.x(dx));
  call.takes_states(h_shape, {hx, dhy}, dhx);
  if (r.mode == CUDNN_LSTM) call.takes_states(c_shape, {cx, dcy}, dcx);
  call.writes(call.reserve(reserve, reserve_bytes));

  return call.start(handle, true, workspace, workspace_bytes, [=] {
    const auto states = [&](const void* h, const void* c) {
      return Recurrent::States{r.read(h, r.state_count()),
                               r.read(only_for_lstm(r, c), r.state_count())};
    };
    Numbers kept = r.read_reserve(reserve, Stage::forward);
    Recurrent::States gradients = states(dhy, dcy);
    r.write(dx, r.backward_data(r.read_weights(weights, true), states(hx, cx),
                                r.read(y, r.y_count()), r.read(dy, r.y_count()), gradients, kept));
    r.write(dhx, gradients.h);
    r.write(only_for_lstm(r, dcx), gradients.c);
    r.write_reserve(reserve, Stage::backward_data, kept);
  });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t cell,
                                         cudnnWgradMode_t mode, const std::int32_t* lengths,
                                         cudnnRNNDataDescriptor_t x_shape, const void* x,
                                         cudnnTensorDescriptor_t h_shape, const void* hx,
                                         cudnnRNNDataDescriptor_t y_shape, const void* y,
                                         std::size_t weight_bytes, void* gradients,
                                         std::size_t workspace_bytes, void* workspace,
                                         std::size_t reserve_bytes, void* reserve) {
  if (mode != CUDNN_WGRAD_MODE_ADD) return CUDNN_STATUS_NOT_SUPPORTED;
  const RecurrentLayout r(handle, cell, x_shape);
  r.require_sequences(y_shape, r.units);
  Call call(r, lengths);
  call.reads(call.x(x));
  call.reads(call.y(y));
  call.takes_states(h_shape, {hx}, nullptr);
  call.writes(call.weights(gradients, weight_bytes));
  call.writes(call.reserve(reserve, reserve_bytes));

  return call.start(handle, true, workspace, workspace_bytes, [=] {
    Recurrent::Weights sums = r.read_weights(gradients, false);
    r.add_weight_gradients(r.read(x, r.x_count(), true), r.read(hx, r.state_count(), true),
                           r.read(y, r.y_count(), true),
                           r.read_reserve(reserve, Stage::backward_data), sums);
    r.write_weights(gradients, sums);
  });
}
