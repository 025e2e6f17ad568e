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

cudnnDataType_t cudnn_data_type(DataType type) {
  if (type == DataType::f32) return CUDNN_DATA_FLOAT;
  return type == DataType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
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

/// Nothing where cuDNN does not say how the engine computes.
std::optional<CudnnEngine> inspect_engine(const CudnnDescriptor& config) {
  const std::vector<CudnnDescriptor> found =
      config.read_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (found.empty()) return std::nullopt;
  const auto notes = found[0].read<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto behaviour = found[0].read<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                   CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  if (!notes || !behaviour) return std::nullopt;
  CudnnEngine engine{config};
  for (const cudnnBackendNumericalNote_t note : *notes) engine.notes.set(note);
  engine.is_compiled_at_run_time =
      std::ranges::count(*behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  // The built plan has the last word on this.
  if (const auto bytes = config.read<std::int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE)) {
    engine.workspace_bytes = bytes->at(0);
  }
  return engine;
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
    : card_(&card), pass_(pass), epilogue_(epilogue), arrays_(std::move(arrays)) {
  graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph_operations(pass, window, epilogue, arrays_));
  if (card.handle) graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, card.handle);
  is_supported_ = succeeded(graph_.try_to_finalize());
}

bool CudnnConvolution::succeeded(cudnnStatus_t status) {
  // "Not supported" is the usual answer, and must not hide a rarer one.
  const bool is_usual = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  if (status != CUDNN_STATUS_SUCCESS && !is_usual) objection_ = status;
  return status == CUDNN_STATUS_SUCCESS;
}

std::vector<CudnnEngine> CudnnConvolution::list_engines(cudnnBackendHeurMode_t mode) {
  if (!is_supported_) return {};
  CudnnDescriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (card_->description) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *card_->description);
  if (!succeeded(heuristics.try_to_finalize())) return {};

  std::vector<CudnnEngine> engines;
  for (const CudnnDescriptor& config :
       heuristics.read_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             heuristics.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
    if (auto engine = inspect_engine(config)) engines.push_back(std::move(*engine));
  }
  return engines;
}

bool CudnnConvolution::adopt(const std::vector<CudnnEngine>& engines, std::size_t workspace_limit,
                             std::size_t rivals) {
  std::size_t tried = 0;
  float least_time = 0;
  for (const CudnnEngine& engine : engines) {
    if (engine.workspace_bytes > workspace_limit) continue;
    std::optional<Plan> plan = build(engine);
    if (!plan || plan->engine.workspace_bytes > workspace_limit) continue;
    const std::optional<float> time = card_->handle ? try_out(*plan, rivals > 1) : 0;
    if (!time) continue;
    if (tried == 0 || *time < least_time) {
      plan_ = std::move(plan);
      least_time = *time;
    }
    if (++tried == rivals) break;
  }
  return tried > 0;
}

std::optional<CudnnConvolution::Plan> CudnnConvolution::build(const CudnnEngine& engine) {
  Plan plan{engine, CudnnDescriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)};
  if (card_->handle) {
    plan.built.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, card_->handle);
  } else {
    plan.built.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, card_->description.value());
  }
  plan.built.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.config);
  if (!succeeded(plan.built.try_to_finalize())) return std::nullopt;
  const auto bytes = plan.built.read<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (!bytes) return std::nullopt;
  plan.engine.workspace_bytes = bytes->at(0);
  return plan;
}

/// cuDNN builds some plans that it then declines to run. Once memory is planned, it is too late to
/// take another. The result is in milliseconds, and infinite where nothing was timed.
std::optional<float> CudnnConvolution::try_out(const Plan& plan, bool is_timed) {
  const CudnnArray& result = arrays_.result(pass_);
  const bool reads_another = epilogue_.has_addend || epilogue_.has_mask;
  std::size_t bytes = 0;
  const auto reserve = [&](std::size_t more) {
    return std::exchange(bytes, bytes + aligned(more));
  };
  const std::array offsets{
      reserve(arrays_.x.bytes()),        reserve(arrays_.w.bytes()),
      reserve(arrays_.y.bytes()),        reserve(reads_another ? result.bytes() : 0),
      reserve(bias_for(result).bytes()), reserve(plan.engine.workspace_bytes)};
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  const Owned<void*, cudaFree> owner(memory);
  cudaGetLastError();  // Or the next kernel launch would report it.
  // Without room for this there is none for the step either, whose message is the better one.
  float milliseconds = std::numeric_limits<float>::infinity();
  if (status != cudaSuccess) return milliseconds;

  const auto at = [&](std::size_t i) { return static_cast<std::byte*>(memory) + offsets.at(i); };
  const auto runs = [&] {
    return succeeded(start(plan, {at(0), at(1), at(2), at(3), at(4), at(3)}, at(5)));
  };
  bool works = runs();
  if (works && is_timed) {
    constexpr const char* kTiming = "timing a convolution";
    constexpr int kRepeats = 3;
    const auto mark = [&] {
      auto event = make_owned<OwnedEvent>(kTiming, cudaEventCreateWithFlags, cudaEventDefault);
      check(cudaEventRecord(event.get(), card_->stream), kTiming);
      return event;
    };
    const OwnedEvent before = mark();
    for (int repeat = 0; repeat < kRepeats; ++repeat) works = works && runs();
    const OwnedEvent after = mark();
    check(cudaEventSynchronize(after.get()), kTiming);
    check(cudaEventElapsedTime(&milliseconds, before.get(), after.get()), kTiming);
  }
  cudaGetLastError();
  return works ? std::optional(milliseconds) : std::nullopt;
}

void CudnnConvolution::run(const Pointers& pointers, void* workspace) const {
  check(start(plan_.value(), pointers, workspace), pass_ == Convolution::Pass::forward
                                                       ? "running a convolution"
                                                       : "computing a convolution's gradient");
}

cudnnStatus_t CudnnConvolution::start(const Plan& plan, const Pointers& pointers,
                                      void* workspace) const {
  std::vector<std::int64_t> ids{uid::x, uid::w, uid::y};
  std::vector<void*> addresses{pointers.x, pointers.w, pointers.y};
  const auto add = [&](bool is_there, std::int64_t id, void* address) {
    if (!is_there) return;
    ids.push_back(id);
    addresses.push_back(address);
  };
  add(epilogue_.has_addend, uid::addend, pointers.addend);
  add(epilogue_.has_bias, uid::bias, pointers.bias);
  add(epilogue_.has_mask, uid::mask, pointers.mask);
  CudnnDescriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
  return cudnnBackendExecute(card_->handle, plan.built.get(), arguments.get());
}

}  // namespace trainer
