#include "device/cuda/cudnn_graph.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace trainer {
namespace {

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

cudnnDataType_t cudnn_data_type(DataType type) {
  if (type == DataType::f32) return CUDNN_DATA_FLOAT;
  return type == DataType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

CudnnGraph::CudnnGraph(const CudnnCard& card, Definition definition)
    : card_(&card), definition_(std::move(definition)) {
  graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, definition_.operations);
  if (card.handle) graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, card.handle);
  is_supported_ = succeeded(graph_.try_to_finalize());
}

bool CudnnGraph::succeeded(cudnnStatus_t status) {
  // "Not supported" is the usual answer, and must not hide a rarer one.
  const bool is_usual = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  if (status != CUDNN_STATUS_SUCCESS && !is_usual) objection_ = status;
  return status == CUDNN_STATUS_SUCCESS;
}

std::vector<CudnnEngine> CudnnGraph::list_engines(cudnnBackendHeurMode_t mode) {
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

bool CudnnGraph::adopt(const std::vector<CudnnEngine>& engines, std::size_t workspace_limit,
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

std::optional<CudnnGraph::Plan> CudnnGraph::build(const CudnnEngine& engine) {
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
std::optional<float> CudnnGraph::try_out(const Plan& plan, bool is_timed) {
  std::size_t bytes = aligned(plan.engine.workspace_bytes);
  for (const auto& tensor : definition_.stored_bytes) bytes += aligned(tensor.second);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  const Owned<void*, cudaFree> owner(memory);
  cudaGetLastError();  // Or the next kernel launch would report it.
  // Without room for this there is none for the step either, whose message is the better one.
  float milliseconds = std::numeric_limits<float>::infinity();
  if (status != cudaSuccess) return milliseconds;

  Addresses addresses;
  std::byte* next = static_cast<std::byte*>(memory) + aligned(plan.engine.workspace_bytes);
  for (const auto& [id, size] : definition_.stored_bytes) {
    addresses[id] = std::exchange(next, next + aligned(size));
  }
  const auto runs = [&] { return succeeded(start(plan, addresses, memory)); };
  bool works = runs();
  if (works && is_timed) {
    constexpr const char* kTiming = "timing an engine";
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

void CudnnGraph::run(const Addresses& addresses, void* workspace) const {
  check(start(plan_.value(), addresses, workspace), definition_.task);
}

cudnnStatus_t CudnnGraph::start(const Plan& plan, const Addresses& addresses,
                                void* workspace) const {
  std::vector<std::int64_t> ids;
  std::vector<void*> pointers;
  for (const auto& tensor : definition_.stored_bytes) {
    pointers.push_back(addresses.at(ids.emplace_back(tensor.first)));
  }
  std::map<std::int64_t, float> numbers = definition_.numbers;
  for (auto& [id, number] : numbers) {
    ids.push_back(id);
    pointers.push_back(&number);
  }
  CudnnDescriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
  return cudnnBackendExecute(card_->handle, plan.built.get(), arguments.get());
}

}  // namespace trainer
