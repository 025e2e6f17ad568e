// cuDNN's handle, and the engines of its graph API.

#include <algorithm>
#include <cstring>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/cudnn_fused_graph.h"
#include "simulated_gpu/cudnn_handle.h"
#include "simulated_gpu/streams.h"

using namespace simulated_gpu;

namespace {

/// They are listed in this order, with the traps first.
enum class Engine : std::int64_t {
  unbuildable,
  hungry,
  declines,     ///< It builds, and fails only when it is run.
  halves,       ///< Rounds floats to fp16.
  narrow_sums,  ///< Adds in 16 bits.
  unrepeatable,
  tensor_cores,  ///< Rounds floats to TF32.
  plain,
};

/// An engine for a graph, as a configuration or an engine's descriptor states it.
struct Choice {
  explicit Choice(const Descriptor& stated)
      : engine(stated.one<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64)) {
    const Descriptor& operations =
        stated.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    if (FusedGraph::states_one(operations)) {
      fused.emplace(operations);
    } else {
      graph.emplace(operations);
    }
  }

  bool is_precompiled() const { return graph && graph->is_precompiled(); }

  std::int64_t workspace_bytes() const {
    if (engine == Engine::hungry) return std::int64_t{1} << 40U;
    return 1000 +
           (graph ? static_cast<std::int64_t>(graph->convolution().layouts[role_w].count()) : 0);
  }

  std::vector<cudnnBackendNumericalNote_t> notes() const {
    constexpr auto kTensorCore = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    switch (engine) {
      case Engine::halves: return {kTensorCore, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS};
      case Engine::narrow_sums:
        return {kTensorCore, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
      case Engine::unrepeatable: return {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
      case Engine::tensor_cores: return {kTensorCore};
      default:
        return is_precompiled() ? std::vector<cudnnBackendNumericalNote_t>{}
                                : std::vector{kTensorCore};
    }
  }

  Narrowing narrowing() const {
    if (engine == Engine::halves) return Narrowing::to_f16;
    const bool rounds = engine == Engine::tensor_cores && graph.value().storage() == Storage::f32;
    return rounds ? Narrowing::to_tf32 : Narrowing::none;
  }

  Engine engine;
  std::optional<CudnnGraph> graph;  ///< Either this, or the next.
  std::optional<FusedGraph> fused;
};

cudnnHandle_t current_handle(const Descriptor& descriptor, Descriptor::Name name) {
  auto* handle = descriptor.one<cudnnHandle_t>(name, CUDNN_TYPE_HANDLE);
  require_current(handle->card, "a cuDNN handle");
  return handle;
}

/// Roughly as the real library has it: a pattern that is not precompiled needs tensor cores.
std::vector<Engine> engines_for(const Descriptor& stated) {
  const int capability =
      capability_of(current_handle(stated, CUDNN_ATTR_OPERATIONGRAPH_HANDLE)->card);
  if (FusedGraph::states_one(stated)) {
    if (capability < 80) return {};
    return {Engine::unbuildable, Engine::hungry, Engine::declines, Engine::narrow_sums,
            Engine::tensor_cores};
  }
  const CudnnGraph graph(stated);
  const Convolution& c = graph.convolution();
  const bool has_tensor_cores = capability >= (graph.storage() == Storage::f16 ? 70 : 80);
  if ((!c.is_packed(false) && settings().faults.no_channels_last) ||
      (graph.storage() == Storage::bf16 && !has_tensor_cores)) {
    return {};
  }
  using enum Engine;
  std::vector engines{unbuildable, hungry, declines, halves, narrow_sums, unrepeatable};
  if (!graph.is_precompiled()) {
    if (!has_tensor_cores || !c.is_packed(true) || c.groups() > 1) return {};
    engines = {unbuildable, hungry};
  }
  if (settings().faults.no_repeatable) return engines;
  if (has_tensor_cores) engines.push_back(tensor_cores);
  if (graph.is_precompiled()) engines.push_back(plain);
  return engines;
}

/// Fills in an object that the caller has made.
void state_choice(void* handle, cudnnBackendDescriptorType_t type, const void* graph,
                  Engine engine) {
  auto& stated = *static_cast<Descriptor*>(handle);
  require(stated.type() == type, "a descriptor of the wrong type");
  stated.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph);
  stated.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &engine);
  stated.finalize();
}

const Descriptor& config_of(const Descriptor& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

cudnnStatus_t build_plan(const Descriptor& plan) {
  current_handle(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
  forbid_during_capture("building a plan");
  const Choice choice(config_of(plan));
  if (choice.engine == Engine::unbuildable) return CUDNN_STATUS_NOT_SUPPORTED;
  if (!choice.is_precompiled() && settings().faults.no_run_time_engines) {
    return CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
  }
  trace(choice.is_precompiled() ? "engine loaded" : "engine compiled");
  return CUDNN_STATUS_SUCCESS;
}

/// The caller's side of cudnnBackendGetAttribute.
struct Question {
  cudnnBackendAttributeType_t type;
  std::int64_t room;
  std::int64_t* count;
  void* values;

  template <class Value>
  void answer(cudnnBackendAttributeType_t true_type, const std::vector<Value>& all) const {
    require(type == true_type && room >= std::ssize(all),
            "an attribute read in the wrong type or size");
    *count = std::ssize(all);
    std::ranges::copy(all, static_cast<Value*>(values));
  }

  void answer(cudnnBackendDescriptorType_t kind, const Descriptor& graph,
              const std::vector<Engine>& engines) const {
    require(type == CUDNN_TYPE_BACKEND_DESCRIPTOR, "an attribute read in the wrong type or size");
    // The first answer is only a bound.
    *count = room == 0 ? std::ssize(engines) + 2 : std::min(room, std::ssize(engines));
    for (std::int64_t i = 0; i < std::min(room, *count); ++i) {
      state_choice(static_cast<void**>(values)[i], kind, &graph, engines[i]);
    }
  }
};

}  // namespace

std::size_t cudnnGetVersion() { return settings().cudnn_version; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  forbid_during_capture("creating a cuDNN handle");
  *handle = new cudnnContext{current_card()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  synchronize_device("destroying a cuDNN handle");
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  // Planning without a card is tested on the real library.
  if (type == CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR) return CUDNN_STATUS_NOT_SUPPORTED;
  *handle = new Descriptor(type);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete static_cast<Descriptor*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t count,
                                       const void* values) {
  static_cast<Descriptor*>(handle)->set(name, type, count, values);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  auto& descriptor = *static_cast<Descriptor*>(handle);
  if (descriptor.type() == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    const cudnnStatus_t status = build_plan(descriptor);
    if (status != CUDNN_STATUS_SUCCESS) return status;
  }
  descriptor.finalize();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t room,
                                       std::int64_t* count, void* values) {
  const Question question{type, room, count, values};
  const auto as = [&](cudnnBackendDescriptorType_t kind) -> const Descriptor& {
    return Descriptor::finalized(handle, kind);
  };
  constexpr auto kGraph = CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const Descriptor& graph =
        as(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR).part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kGraph);
    question.answer(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, graph, engines_for(graph));
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    const Descriptor& config = as(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    question.answer(CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                    config.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, kGraph),
                    {config.one<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64)});
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    question.answer(CUDNN_TYPE_NUMERICAL_NOTE, Choice(as(CUDNN_BACKEND_ENGINE_DESCRIPTOR)).notes());
  } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
    const bool is_precompiled = Choice(as(CUDNN_BACKEND_ENGINE_DESCRIPTOR)).is_precompiled();
    question.answer(CUDNN_TYPE_BEHAVIOR_NOTE,
                    std::vector(is_precompiled ? 0 : 1, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
  } else {
    const bool is_of_plan = name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE;
    require(is_of_plan || name == CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
            "reading an attribute that is not modelled");
    const Choice choice(is_of_plan ? config_of(as(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR))
                                   : as(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
    question.answer(CUDNN_TYPE_INT64, std::vector{choice.workspace_bytes()});
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  require_current(handle->card, "a cuDNN handle");
  const Choice choice(
      config_of(Descriptor::finalized(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)));
  if (choice.engine == Engine::declines) return CUDNN_STATUS_NOT_SUPPORTED;
  require(choice.engine != Engine::narrow_sums, "an engine that does not add in fp32");

  const Descriptor& pack =
      Descriptor::finalized(variant_pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  const auto ids = pack.all<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64);
  const auto pointers = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
  CudnnGraph::Addresses addresses;
  for (std::size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = pointers.at(i);
  // cuDNN is not told the workspace's size, and takes what the plan has asked for.
  auto* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR);
  const auto workspace_bytes = static_cast<std::size_t>(choice.workspace_bytes());
  const Range range{"cuDNN's workspace", workspace, workspace_bytes};
  require_on_device(range, 16);
  if (choice.fused) {
    enqueue_arithmetic(handle->stream, [=, bound = choice.fused->bound_to(addresses, range)] {
      std::memset(workspace, kNanByte, workspace_bytes);
      bound.execute();
    });
    return CUDNN_STATUS_SUCCESS;
  }
  choice.graph.value().check(addresses, range);
  enqueue_arithmetic(handle->stream, [=] {
    std::memset(workspace, kNanByte, workspace_bytes);
    choice.graph.value().execute(addresses, choice.narrowing(),
                                 choice.engine != Engine::unrepeatable);
  });
  return CUDNN_STATUS_SUCCESS;
}
