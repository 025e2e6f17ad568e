#include "device/program.h"

#include <algorithm>
#include <map>

#include "graph/fused_group.h"
#include "graph/operands.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/recurrent.h"
#include "graph/operations/step/collective.h"
#include "graph/operations/step/repack.h"
#include "graph/operations/step/transfer.h"

namespace trainer {
namespace {

enum class Action {
  nothing,
  launch,
  call_routine,
  clear,
  all_reduce,
  split_sums,
  start_bucket,
  finish_buckets,
  start_transfer,
  finish_transfer,
};

Action action_for(const Graph& graph, const Node& node) {
  const Operation& operation = node.operation;
  if (operation.is<AllReduce>()) return Action::all_reduce;
  if (operation.is<SplitSums>()) return Action::split_sums;
  if (operation.is<StartBucket>()) return Action::start_bucket;
  if (operation.is<FinishBuckets>()) return Action::finish_buckets;
  if (operation.is<StartTransfer>()) return Action::start_transfer;
  if (operation.is<FinishTransfer>()) return Action::finish_transfer;

  // A rank without samples has empty tensors. Its sums over them, as for a weight, are zero.
  const auto is_empty = [&](TensorId tensor) { return graph.spec(tensor).count() == 0; };
  const bool writes_nothing = !node.outputs.empty() && std::ranges::all_of(node.outputs, is_empty);
  if (operation.traits().is_view || writes_nothing) return Action::nothing;
  if (calls_library(operation)) {
    return std::ranges::any_of(node.inputs, is_empty) ? Action::clear : Action::call_routine;
  }
  return operation.is<FusedGroup, Repack>() ? Action::call_routine : Action::launch;
}

std::vector<Operand> operands_for(const Graph& graph, const TensorIds& tensors) {
  std::vector<Operand> operands;
  for (const TensorId tensor : tensors) {
    const TensorSpec& spec = graph.spec(tensor);
    const auto columns = static_cast<int>(spec.channels());
    const auto rows = static_cast<int>(columns == 0 ? 0 : spec.count() / columns);
    operands.push_back({{nullptr, spec.type}, {rows, columns}});
  }
  return operands;
}

std::size_t bytes_of(const Operand& operand) {
  return static_cast<std::size_t>(operand.count()) * size_of(operand.values.type);
}

void start(Collective& channel, CollectiveKind kind, const Operand& operand) {
  channel.start(kind, operand.values.data, operand.count(), operand.values.type);
}

Collective& channel_of(const Node& all_reduce, const Channels& channels) {
  return *(all_reduce.operation.as<AllReduce>()->follows_buckets ? channels.gradients
                                                                 : channels.statistics);
}

/// Calls visit(part, its place in the whole, its bytes), for parts that lie end to end.
template <class Visit>
void for_each_part(const std::vector<Operand>& parts, const Operand& whole, Visit visit) {
  auto* place = static_cast<std::byte*>(whole.values.data);
  for (const Operand& part : parts) {
    if (part.values.data != place) visit(part.values.data, place, bytes_of(part));
    place += bytes_of(part);
  }
}

void compile_routine(Routine& routine, const Node& node, Device& device) {
  try {
    routine.compile();
  } catch (const RunError& error) {
    // Whoever makes programs looks at what the device trusts afterwards.
    if (node.epilogue.is_empty()) throw;
    device.distrust_epilogues(error.what());
  }
}

Operands operands_of(const Node& node, std::span<const Operand> inputs,
                     std::span<const Operand> outputs) {
  const std::size_t own = node.own_input_count();
  std::size_t next = own;
  const auto take = [&](bool is_there) {
    return is_there ? inputs[next++].values : kernels::Values{};
  };
  const auto& has = node.epilogue;
  return {inputs.first(own),
          outputs,
          {take(has.has_addend), take(has.has_bias), take(has.has_mask), has.has_relu}};
}

}  // namespace

bool calls_library(const Operation& operation) {
  return operation.is<Attention, Convolution, Matmul, Recurrent>();
}

std::shared_ptr<Routine> routine_for(const Graph& graph, const Node& node, Device& device) {
  if (action_for(graph, node) != Action::call_routine) return nullptr;
  const Operation& operation = node.operation;
  if (const auto* convolution = operation.as<Convolution>()) {
    return device.prepare(*convolution, node.epilogue);
  }
  if (const auto* group = operation.as<FusedGroup>()) return device.prepare(*group);
  if (const auto* recurrent = operation.as<Recurrent>()) return device.prepare(*recurrent);
  if (const auto* attention = operation.as<Attention>()) return device.prepare(*attention);
  if (const auto* repack = operation.as<Repack>()) return device.prepare(*repack);
  return device.prepare(*operation.as<Matmul>(), node.epilogue);
}

FusionTarget fusion_target(Device& device) {
  return {.makes_groups = device.trusted.groups,
          .applies_epilogue =
              [&device](const Graph& graph, const Node& node) {
                const Action action = action_for(graph, node);
                return action == Action::launch ||
                       (device.trusted.epilogues && routine_for(graph, node, device) != nullptr);
              },
          .serves_attention =
              [&device](const Attention& attention) {
                return attention.batch == 0 ||
                       (device.trusted.attention && device.prepare(attention));
              }};
}

struct Program::Instruction {
  const Node* node;
  Action action;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::shared_ptr<Routine> routine;
  std::shared_ptr<Event> ready, copied;  ///< Of a transfer.
  const Node* awaited = nullptr;         ///< An all-reduce that must be over before it.
};

Program::Program(Graph graph, Device& device) : graph_(std::move(graph)), device_(device) {
  graph_.prune();
  std::vector<std::size_t> workspace_bytes;
  std::map<TensorId, std::shared_ptr<Event>> transfers;
  for (const Node& node : graph_.nodes()) {
    Instruction instruction{&node, action_for(graph_, node), operands_for(graph_, node.inputs),
                            operands_for(graph_, node.outputs)};
    instruction.routine = routine_for(graph_, node, device);
    if (instruction.routine) compile_routine(*instruction.routine, node, device);
    if (instruction.action == Action::start_transfer) {
      instruction.ready = device.make_event();
      instruction.copied = transfers[node.outputs[0]] = device.make_event();
    } else if (instruction.action == Action::finish_transfer) {
      instruction.copied = transfers.at(node.inputs[1]);
    }
    workspace_bytes.push_back(instruction.routine ? instruction.routine->workspace_bytes() : 0);
    instructions_.push_back(std::move(instruction));
  }
  plan_ = plan_memory(graph_, workspace_bytes);
  follow_collectives();
}

void Program::follow_collectives() {
  std::size_t started = 0;
  for (Instruction& instruction : instructions_) {
    const Node& node = *instruction.node;
    const auto is_pending = [&](TensorId x) { return graph_.owner(x) == last_sums_->outputs[0]; };
    const bool is_collective =
        instruction.action == Action::all_reduce || instruction.action == Action::finish_buckets;
    if (last_sums_ && !node.operation.traits().is_view &&
        (is_collective || std::ranges::any_of(node.inputs, is_pending))) {
      instruction.awaited = std::exchange(last_sums_, nullptr);
    }
    if (instruction.action == Action::start_bucket) started += bytes_of(instruction.inputs[0]);
    if (instruction.action == Action::finish_buckets) started = 0;
    bucket_bytes_ = std::max(bucket_bytes_, started);
    if (const auto* sums = node.operation.as<AllReduce>()) {
      std::size_t& most = sums->follows_buckets ? bucket_bytes_ : statistics_bytes_;
      most = std::max(most, bytes_of(instruction.outputs[0]));
      last_sums_ = &node;
    }
  }
}

Program::~Program() = default;

void Program::run(const PerRegion<std::byte*>& memory, const Channels& channels,
                  Timeline* timeline) {
  const auto address = [&](Location location) { return memory[location.region] + location.offset; };
  const auto locate = [&](std::vector<Operand>& operands, const TensorIds& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      operands[i].values.data = address(plan_.tensors[tensors[i].index]);
    }
  };
  const auto await = [&](const Node* all_reduce) {
    if (!all_reduce) return;
    if (timeline) timeline->mark(Timeline::Activity::compute);
    channel_of(*all_reduce, channels).finish();
    if (timeline) timeline->mark(Timeline::Activity::collective, all_reduce, {});
  };
  workload_ = {};
  for (std::size_t n = 0; n < instructions_.size(); ++n) {
    Instruction& instruction = instructions_[n];
    locate(instruction.inputs, instruction.node->inputs);
    locate(instruction.outputs, instruction.node->outputs);
    await(instruction.awaited);
    if (instruction.action == Action::nothing) continue;
    device_.annotate(instruction.node->layer);
    const bool waits = instruction.action == Action::finish_buckets;
    if (timeline && waits) timeline->mark(Timeline::Activity::compute);
    const std::int64_t earlier = device_.launcher().launches;
    execute(instruction, address(plan_.workspaces[n]), channels);
    const Workload workload = workload_of(instruction, device_.launcher().launches - earlier);
    workload_ += workload;
    if (instruction.action == Action::all_reduce) continue;
    if (timeline && (waits || timeline->detail() == Timeline::Detail::operations)) {
      timeline->mark(waits ? Timeline::Activity::collective : Timeline::Activity::compute,
                     instruction.node, workload);
    }
  }
  await(last_sums_);
  device_.annotate("");
}

Workload Program::workload_of(const Instruction& instruction, std::int64_t kernels) {
  std::int64_t bytes = 0;
  for (const auto* operands : {&instruction.inputs, &instruction.outputs}) {
    for (const Operand& operand : *operands) bytes += static_cast<std::int64_t>(bytes_of(operand));
  }
  const bool has_routine = instruction.action == Action::call_routine;
  if (has_routine && calls_library(instruction.node->operation)) {
    return {kernels + 1, bytes, kernels, 0};
  }
  if (has_routine) kernels = std::max<std::int64_t>(kernels, 1);
  return kernels == 0 ? Workload{} : Workload{kernels, bytes, kernels, bytes};
}

void Program::execute(Instruction& instruction, std::byte* workspace, const Channels& channels) {
  const Operands io = operands_of(*instruction.node, instruction.inputs, instruction.outputs);
  switch (instruction.action) {
    case Action::nothing: break;
    case Action::launch: instruction.node->operation.launch(io, device_.launcher()); break;
    case Action::call_routine: instruction.routine->run(io, workspace); break;
    case Action::clear:
      for (const Operand& out : instruction.outputs) device_.clear(out.values.data, bytes_of(out));
      break;
    case Action::start_bucket:
      start(*channels.gradients, instruction.node->operation.as<StartBucket>()->kind, io.in(0));
      break;
    case Action::finish_buckets: channels.gradients->finish(); break;
    case Action::start_transfer:
      // The source has been written, and whatever held the copy's memory has been read.
      instruction.ready->record(Stream::compute);
      instruction.ready->make_stream_wait(Stream::offload);
      device_.copy(io.out().values.data, io.in(0).values.data, bytes_of(io.out()), Stream::offload);
      instruction.copied->record(Stream::offload);
      break;
    case Action::finish_transfer: instruction.copied->make_stream_wait(Stream::compute); break;
    case Action::all_reduce:
      for_each_part(instruction.inputs, io.out(), [&](void* part, void* place, std::size_t bytes) {
        device_.copy(place, part, bytes, Stream::compute);
      });
      start(channel_of(*instruction.node, channels), CollectiveKind::all_reduce, io.out());
      break;
    case Action::split_sums:
      for_each_part(instruction.outputs, io.in(0), [&](void* part, void* place, std::size_t bytes) {
        device_.copy(part, place, bytes, Stream::compute);
      });
      break;
  }
}

}  // namespace trainer
