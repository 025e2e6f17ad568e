#include "step/update.h"

#include "graph/operations/arithmetic.h"
#include "graph/operations/reduction.h"

namespace trainer {
namespace {

void clip_norms(Graph& graph, const StepTensors& step, const MemoryMap::Group& group,
                const Optimizer& optimizer) {
  const auto clip = [&](std::size_t first, std::size_t end, float limit) {
    if (limit > 0) {
      clip_norm(graph, step, blocks(graph, {Region::gradients, first}, end - first), limit);
    }
  };
  clip(0, group.bytes, optimizer.global_clip_norm);
  for (std::size_t i = 0; i < group.offsets.size(); ++i) {
    const bool is_last = i + 1 == group.offsets.size();
    clip(group.offsets[i], is_last ? group.bytes : group.offsets[i + 1], optimizer.clip_norm);
  }
}

TensorId constrained(Graph& graph, TensorId w, const Constraint& constraint) {
  if (constraint.kind == Constraint::Kind::non_negative) {
    return binary(graph, ScalarOp::maximum, w, 0.0F);
  }
  const TensorId squares = reduce(graph, Reduction::sum, unary(graph, ScalarOp::square, w),
                                  {constraint.axes.begin(), constraint.axes.end()});
  const TensorId norms = unary(graph, ScalarOp::sqrt, squares);
  const TensorId wanted = add(graph, clip(graph, norms, constraint.least, constraint.most), norms,
                              constraint.rate, 1 - constraint.rate);
  return multiply(graph, w,
                  binary(graph, ScalarOp::divide, wanted, affine(graph, norms, 1, 1e-7F)));
}

}  // namespace

TensorId blocks(Graph& graph, Location location, std::size_t bytes) {
  return graph.source({{static_cast<std::int64_t>(bytes / kAlignment), kBlockWidth}}, location);
}

void add_update(Graph& graph, const StepTensors& step, const StepCompiler& compiler,
                std::size_t phase, const TensorIds& rewritten) {
  const MemoryMap& map = compiler.map;
  const MemoryMap::PhaseBuffers& buffers = map.phases[phase];
  const std::size_t updated_group = compiler.spec.phases[phase].group;
  const MemoryMap::Group& group = map.groups[updated_group];
  const Optimizer& optimizer = compiler.spec.groups[updated_group].optimizer;

  const MustBeFinite checked{
      .totals = graph.source({{buffers.tail_count}}, buffers.tail),
      .gradients = blocks(graph, {Region::gradients, 0}, group.bytes),
      .statistics = blocks(graph, buffers.running_statistics, map.statistics_bytes)};
  const bool scales_loss = compiler.precision == Precision::fp16;
  store(graph, check_finite(graph, step, checked, scales_loss, optimizer.rule), buffers.status);
  store(graph, checked.totals, buffers.reported_tail);

  const TensorSpec factors{{static_cast<std::int64_t>(group.rate_factor_count())}};
  Updated updated{.weights = blocks(graph, group.weights, group.bytes),
                  .gradients = checked.gradients,
                  .rate_factors = graph.source(factors, group.rate_factors())};
  for (std::size_t s = 0; s < optimizer.slot_names().size(); ++s) {
    updated.slots.push_back(blocks(graph, group.slot(s), group.bytes));
  }
  const TensorId averages = optimizer.averaging ? updated.slots.back() : TensorId{};
  if (averages) updated.slots.pop_back();

  const Variables& variables = compiler.spec.model.variables();
  const auto weight = [&](std::size_t v) {
    return graph.source({variables[v].shape}, map.weights[v]);
  };
  for (const std::size_t v : group.variables) {
    if (rewritten[v]) commit(graph, step, rewritten[v], weight(v));
  }
  clip_norms(graph, step, group, optimizer);
  update(graph, step, updated, optimizer.rule);
  if (averages) average_weights(graph, step, updated.weights, averages, *optimizer.averaging);
  for (const std::size_t v : group.variables) {
    if (variables[v].constraint.kind == Constraint::Kind::none) continue;
    const TensorId w = weight(v);
    commit(graph, step, constrained(graph, w, variables[v].constraint), w);
  }
  if (map.statistics_bytes > 0) {
    commit(graph, step, checked.statistics, blocks(graph, map.statistics, map.statistics_bytes));
  }
}

}  // namespace trainer
