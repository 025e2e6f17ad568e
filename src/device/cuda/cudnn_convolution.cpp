#include "device/cuda/cudnn_convolution.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

namespace trainer {
namespace {

/// cuDNN knows a graph's tensors by number. Those from `first_virtual` on stay inside the kernel.
namespace uid {
enum : std::int64_t { x = 1, w, y, addend, bias, mask, first_virtual };
}

CudnnDescriptor graph_tensor(const CudnnArray& array, std::int64_t id) {
  constexpr std::int64_t kTensorCoreAlignment = 16;
  const bool is_virtual = id >= uid::first_virtual;
  return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, cudnn_data_type(is_virtual ? DataType::f32 : array.type))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, array.sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, array.strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kTensorCoreAlignment)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .finalize();
}

/// cuDNN infers the groups from the channels of x and w.
CudnnDescriptor graph_window(const Window& window) {
  const auto along_axes = [&](std::int64_t WindowAxis::*member) {
    Shape values;
    for (const WindowAxis& axis : window) values.push_back(axis.*member);
    return values;
  };
  return CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<std::int64_t>(window.size()))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, along_axes(&WindowAxis::pad_before))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, along_axes(&WindowAxis::pad_after))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, along_axes(&WindowAxis::stride))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, along_axes(&WindowAxis::dilation))
      .finalize();
}

/// What one pass calls its attributes.
struct PassNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t window, alpha, beta;
  std::array<cudnnBackendAttributeName_t, 3> x_w_y;
  std::size_t result;  ///< Among those three.
};

/// In the order of Convolution::Pass.
constexpr std::array<PassNames, 3> kPassNames{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     2},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     0},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     1},
}};

CudnnArray bias_for(const CudnnArray& result) {
  Shape sizes(result.sizes.size(), 1);
  sizes[1] = result.sizes[1];
  return CudnnArray::dense(result.type, sizes, true);
}

struct PointwiseStep {
  cudnnPointwiseMode_t mode;
  std::optional<CudnnDescriptor> operand;
};

/// In this order, addend, bias and ReLU are a pattern that cuDNN has precompiled.
std::vector<PointwiseStep> pointwise_steps(const Epilogue& epilogue, const CudnnArray& result) {
  std::vector<PointwiseStep> steps;
  if (epilogue.has_addend) {
    steps.push_back({CUDNN_POINTWISE_ADD, graph_tensor(result, uid::addend)});
  }
  if (epilogue.has_bias) {
    steps.push_back({CUDNN_POINTWISE_ADD, graph_tensor(bias_for(result), uid::bias)});
  }
  if (epilogue.has_relu) steps.push_back({CUDNN_POINTWISE_RELU_FWD});
  if (epilogue.has_mask) {
    steps.push_back({CUDNN_POINTWISE_RELU_BWD, graph_tensor(result, uid::mask)});
  }
  return steps;
}

CudnnDescriptor graph_pointwise(const PointwiseStep& step, const CudnnDescriptor& from,
                                const CudnnDescriptor& to) {
  CudnnDescriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, step.mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
  if (step.mode != CUDNN_POINTWISE_ADD) {
    function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN)
        .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0.0)
        .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0.0)
        .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, double{std::numeric_limits<float>::max()});
  }
  CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F);
  if (step.mode == CUDNN_POINTWISE_RELU_BWD) {
    return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, step.operand.value())
        .set(CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, from)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, to)
        .finalize();
  }
  if (step.operand) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *step.operand);
  return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, from)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, to)
      .finalize();
}

std::vector<CudnnDescriptor> graph_operations(Convolution::Pass pass, const Window& window,
                                              const Epilogue& epilogue,
                                              const CudnnConvolution::Arrays& arrays) {
  const PassNames& names = kPassNames.at(static_cast<std::size_t>(pass));
  const CudnnArray& result = arrays.result(pass);
  const std::vector<PointwiseStep> steps = pointwise_steps(epilogue, result);
  std::array tensors{graph_tensor(arrays.x, uid::x), graph_tensor(arrays.w, uid::w),
                     graph_tensor(arrays.y, uid::y)};

  // From the convolution's sums, through each step's result, to what is stored.
  std::vector<CudnnDescriptor> chain;
  for (std::int64_t i = 0; i < std::ssize(steps); ++i) {
    chain.push_back(graph_tensor(result, uid::first_virtual + i));
  }
  chain.push_back(tensors.at(names.result));
  tensors.at(names.result) = chain.front();

  CudnnDescriptor convolution(names.type);
  for (std::size_t i = 0; i < tensors.size(); ++i) convolution.set(names.x_w_y[i], tensors[i]);
  convolution.set(names.window, graph_window(window)).set(names.alpha, 1.0F).set(names.beta, 0.0F);
  std::vector operations{convolution.finalize()};
  for (std::size_t i = 0; i < steps.size(); ++i) {
    operations.push_back(graph_pointwise(steps[i], chain[i], chain[i + 1]));
  }
  return operations;
}

CudnnGraph::Definition convolution_graph(Convolution::Pass pass, const Window& window,
                                         const Epilogue& epilogue,
                                         const CudnnConvolution::Arrays& arrays) {
  CudnnGraph::Definition graph{
      pass == Convolution::Pass::forward ? "running a convolution"
                                         : "computing a convolution's gradient",
      graph_operations(pass, window, epilogue, arrays),
      {{uid::x, arrays.x.bytes()}, {uid::w, arrays.w.bytes()}, {uid::y, arrays.y.bytes()}}};
  const CudnnArray& result = arrays.result(pass);
  if (epilogue.has_addend) graph.stored_bytes[uid::addend] = result.bytes();
  if (epilogue.has_bias) graph.stored_bytes[uid::bias] = bias_for(result).bytes();
  if (epilogue.has_mask) graph.stored_bytes[uid::mask] = result.bytes();
  return graph;
}

}  // namespace

CudnnArray CudnnArray::dense(DataType type, Shape sizes, bool channels_last) {
  Shape strides(sizes.size());
  std::int64_t stride = 1;
  const auto lay_out = [&](std::size_t axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  };
  if (channels_last) lay_out(1);
  for (std::size_t axis = sizes.size() - 1; axis >= 2; --axis) lay_out(axis);
  if (!channels_last) lay_out(1);
  lay_out(0);
  return {type, std::move(sizes), std::move(strides)};
}

const CudnnArray& CudnnConvolution::Arrays::result(Convolution::Pass pass) const {
  if (pass == Convolution::Pass::forward) return y;
  return pass == Convolution::Pass::input_gradient ? x : w;
}

CudnnConvolution::CudnnConvolution(const CudnnCard& card, Convolution::Pass pass,
                                   const Window& window, const Epilogue& epilogue, Arrays arrays)
    : CudnnGraph(card, convolution_graph(pass, window, epilogue, arrays)),
      epilogue_(epilogue),
      arrays_(std::move(arrays)) {}

void CudnnConvolution::run(const Pointers& pointers, void* workspace) const {
  CudnnGraph::run({{uid::x, pointers.x},
                   {uid::w, pointers.w},
                   {uid::y, pointers.y},
                   {uid::addend, pointers.addend},
                   {uid::bias, pointers.bias},
                   {uid::mask, pointers.mask}},
                  workspace);
}

}  // namespace trainer
