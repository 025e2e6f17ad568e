#include "device/cuda/cudnn_recurrent.h"

#include <array>

namespace trainer {
namespace {

constexpr const char* kDescribing = "describing a recurrent layer";

cudnnRNNMode_t cudnn_cell(Cell cell) {
  if (cell == Cell::lstm) return CUDNN_LSTM;
  if (cell == Cell::gru) return CUDNN_GRU;
  return cell == Cell::tanh ? CUDNN_RNN_TANH : CUDNN_RNN_RELU;
}

/// The default math allows TF32, which is still finer than bf16.
cudnnMathType_t cudnn_math(DataType type, Precision precision) {
  if (type == DataType::f16) return CUDNN_TENSOR_OP_MATH;
  return precision == Precision::tf32 || precision == Precision::bf16 ? CUDNN_DEFAULT_MATH
                                                                      : CUDNN_FMA_MATH;
}

}  // namespace

CudnnRecurrent::CudnnRecurrent(cudnnHandle_t handle, const Recurrent& problem, Precision precision)
    : handle_(handle),
      problem_(problem),
      no_dropout_(make_owned<decltype(no_dropout_)>(kDescribing, cudnnCreateDropoutDescriptor)),
      cell_(make_owned<decltype(cell_)>(kDescribing, cudnnCreateRNNDescriptor)),
      x_(make_owned<decltype(x_)>(kDescribing, cudnnCreateRNNDataDescriptor)),
      y_(make_owned<decltype(y_)>(kDescribing, cudnnCreateRNNDataDescriptor)),
      state_(make_owned<Tensor>(kDescribing, cudnnCreateTensorDescriptor)) {
  ensure(problem.type != DataType::bf16, "cuDNN's recurrent cells compute in fp32 or fp16");
  const cudnnDataType_t type = problem.type == DataType::f32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_HALF;
  const auto batch = static_cast<int>(problem.batch);
  const auto steps = static_cast<int>(problem.steps);
  const auto features = static_cast<int>(problem.features);
  const auto units = static_cast<int>(problem.units);

  check(cudnnSetDropoutDescriptor(no_dropout_.get(), handle, 0, nullptr, 0, 0), kDescribing);
  check(cudnnSetRNNDescriptor_v8(cell_.get(), CUDNN_RNN_ALGO_STANDARD, cudnn_cell(problem.cell),
                                 CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
                                 type, CUDNN_DATA_FLOAT, cudnn_math(problem.type, precision),
                                 features, units, /*projSize=*/units, /*numLayers=*/1,
                                 no_dropout_.get(), CUDNN_RNN_PADDED_IO_ENABLED),
        kDescribing);

  const std::vector<int> lengths(batch, steps);
  for (const auto& [sequences, width] : {std::pair{x_.get(), features}, {y_.get(), units}}) {
    check(cudnnSetRNNDataDescriptor(sequences, type, CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
                                    steps, batch, width, lengths.data(), nullptr),
          kDescribing);
  }
  const std::array state_sizes{1, batch, units};
  const std::array state_strides{batch * units, units, 1};
  check(cudnnSetTensorNdDescriptor(state_.get(), type, 3, state_sizes.data(), state_strides.data()),
        kDescribing);
  check(cudnnGetRNNWeightSpaceSize(handle, cell_.get(), &weight_bytes_), kDescribing);
}

std::vector<CudnnRecurrent::GatePlace> CudnnRecurrent::gate_places() const {
  // cuDNN answers with addresses, so it is shown a weight space.
  void* memory = nullptr;
  check(cudaMalloc(&memory, weight_bytes_), kDescribing);
  const Owned<void*, cudaFree> owner(memory);
  const auto offset_of = [&](void* address, const Tensor& tensor, std::int64_t count) {
    std::size_t bytes = 0;
    check(cudnnGetTensorSizeInBytes(tensor.get(), &bytes), kDescribing);
    ensure(bytes == static_cast<std::size_t>(count) * size_of(problem_.type),
           "cuDNN keeps a gate's weights densely");
    return static_cast<std::size_t>(static_cast<std::byte*>(address) -
                                    static_cast<std::byte*>(memory));
  };

  const auto matrix = make_owned<Tensor>(kDescribing, cudnnCreateTensorDescriptor);
  const auto bias = make_owned<Tensor>(kDescribing, cudnnCreateTensorDescriptor);
  std::vector<GatePlace> places;
  for (int gate = 0; gate < 2 * problem_.gates(); ++gate) {
    void* matrix_address = nullptr;
    void* bias_address = nullptr;
    check(cudnnGetRNNWeightParams(handle_, cell_.get(), 0, weight_bytes_, memory, gate,
                                  matrix.get(), &matrix_address, bias.get(), &bias_address),
          kDescribing);
    const std::int64_t width = gate < problem_.gates() ? problem_.features : problem_.units;
    places.push_back({offset_of(matrix_address, matrix, problem_.units * width),
                      offset_of(bias_address, bias, problem_.units)});
  }
  return places;
}

CudnnRecurrent::Sizes CudnnRecurrent::sizes(bool training) const {
  Sizes bytes{};
  check(cudnnGetRNNTempSpaceSizes(handle_, cell_.get(),
                                  training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE,
                                  x_.get(), &bytes.workspace, &bytes.reserve),
        kDescribing);
  return bytes;
}

void CudnnRecurrent::forward(const Arrays& values, const Spaces& spaces) const {
  const bool training = spaces.reserve != nullptr;
  check(cudnnRNNForward(handle_, cell_.get(),
                        training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE,
                        spaces.lengths, x_.get(), values.x, y_.get(), values.y, state_.get(),
                        values.first_h, values.last_h, state_.get(), values.first_c, values.last_c,
                        weight_bytes_, spaces.weights, spaces.sizes.workspace, spaces.workspace,
                        training ? spaces.sizes.reserve : 0, spaces.reserve),
        "running a recurrent layer");
}

void CudnnRecurrent::backward(const Arrays& values, const Arrays& gradients,
                              const Spaces& spaces) const {
  constexpr const char* kDoing = "computing a recurrent layer's gradient";
  // In this order: the first leaves in the reserve what the second needs.
  check(cudnnRNNBackwardData_v8(handle_, cell_.get(), spaces.lengths, y_.get(), values.y,
                                gradients.y, x_.get(), gradients.x, state_.get(), values.first_h,
                                gradients.last_h, gradients.first_h, state_.get(), values.first_c,
                                gradients.last_c, gradients.first_c, weight_bytes_, spaces.weights,
                                spaces.sizes.workspace, spaces.workspace, spaces.sizes.reserve,
                                spaces.reserve),
        kDoing);
  check(cudnnRNNBackwardWeights_v8(handle_, cell_.get(), CUDNN_WGRAD_MODE_ADD, spaces.lengths,
                                   x_.get(), values.x, state_.get(), values.first_h, y_.get(),
                                   values.y, weight_bytes_, spaces.weight_gradients,
                                   spaces.sizes.workspace, spaces.workspace, spaces.sizes.reserve,
                                   spaces.reserve),
        kDoing);
}

}  // namespace trainer
