#include "step/update.h"

#include "graph/operations/arithmetic.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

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

class UpdateBuilder {
 public:
  UpdateBuilder(Graph& graph, const StepTensors& step, const StepCompiler& compiler,
                std::size_t phase, bool has_peers)
      : graph_(graph),
        step_(step),
        compiler_(compiler),
        map_(compiler.map),
        buffers_(map_.phases[phase]),
        group_(map_.groups[compiler.spec.phases[phase].group]),
        optimizer_(compiler.spec.groups[compiler.spec.phases[phase].group].optimizer),
        shares_work_(has_peers && map_.shard.count > 1) {}

  void build(const TensorIds& rewritten) {
    const MustBeFinite checked{
        .totals = graph_.source({{buffers_.tail_count}}, buffers_.tail),
        .gradient_squares = of_all_shards(squares_in({0, group_.bytes})),
        .statistics = blocks(graph_, buffers_.running_statistics, map_.statistics_bytes)};
    const bool scales_loss = compiler_.precision == Precision::fp16;
    store(graph_, check_finite(graph_, step_, checked, scales_loss, optimizer_.rule),
          buffers_.status);
    store(graph_, checked.totals, buffers_.reported_tail);

    for (const std::size_t v : group_.variables) {
      if (rewritten[v]) commit(graph_, step_, rewritten[v], weight(v));
    }
    if (optimizer_.global_clip_norm > 0) {
      clip({0, group_.bytes}, total(checked.gradient_squares), optimizer_.global_clip_norm);
    }
    if (optimizer_.clip_norm > 0) clip_each_variable();
    update_parts();
    if (optimizer_.averaging) {
      average_weights(graph_, step_, blocks(graph_, group_.weights, group_.bytes),
                      blocks(graph_, group_.averages(), group_.bytes), *optimizer_.averaging);
    }
    for (const std::size_t v : group_.variables) {
      const Constraint& constraint = compiler_.spec.model.variables()[v].constraint;
      if (constraint.kind == Constraint::Kind::none) continue;
      const TensorId w = weight(v);
      commit(graph_, step_, constrained(graph_, w, constraint), w);
    }
    if (map_.statistics_bytes > 0) {
      commit(graph_, step_, checked.statistics,
             blocks(graph_, map_.statistics, map_.statistics_bytes));
    }
  }

 private:
  using Slice = MemoryMap::Slice;

  TensorId weight(std::size_t v) {
    return graph_.source({compiler_.spec.model.variables()[v].shape}, map_.weights[v]);
  }
  TensorId gradients(Slice slice) {
    return blocks(graph_, {Region::gradients, slice.offset}, slice.bytes);
  }
  TensorId total(TensorId squares) { return reduce(graph_, Reduction::sum, squares, {0}); }
  TensorId of_all_shards(TensorId x) {
    return shares_work_ ? graph_.add(AllReduce{true}, {x}, graph_.spec(x)) : x;
  }

  /// This shard's term of the sums of the gradients' squares. What all hold, the first counts.
  TensorId squares_in(Slice range) {
    TensorId sums;
    for (const MemoryMap::Part& part : group_.parts) {
      const Slice common = part.own.within(range);
      if (common.bytes == 0 || (part.is_replicated() && map_.shard.rank > 0)) continue;
      const TensorId more = square_sums(graph_, gradients(common));
      sums = sums ? add(graph_, sums, more) : more;
    }
    return sums ? sums : fill(graph_, {{kBlockWidth}}, 0);
  }

  void clip(Slice range, TensorId square_sum, float limit) {
    for (const MemoryMap::Part& part : group_.parts) {
      const Slice common = part.own.within(range);
      if (common.bytes > 0) clip_norm(graph_, step_, square_sum, gradients(common), limit);
    }
  }

  void clip_each_variable() {
    const std::size_t count = group_.variables.size();
    TensorIds sums;
    for (std::size_t i = 0; i < count; ++i) sums.push_back(total(squares_in(group_.slice_of(i))));
    if (shares_work_) {
      const TensorId all = of_all_shards(concatenate(graph_, sums, 0));
      for (std::int64_t i = 0; i < std::ssize(sums); ++i) sums[i] = slice(graph_, all, 0, i, 1);
    }
    for (std::size_t i = 0; i < count; ++i) clip(group_.slice_of(i), sums[i], optimizer_.clip_norm);
  }

  /// Each bucket's weights travel while the next is updated.
  void update_parts() {
    for (const MemoryMap::Part& part : group_.parts) {
      const auto [offset, bytes] = part.own;
      const TensorSpec factors{{static_cast<std::int64_t>(MemoryMap::rate_factor_count(bytes))}};
      Updated updated{.weights = blocks(graph_, group_.weights + offset, bytes),
                      .gradients = gradients(part.own),
                      .rate_factors = graph_.source(
                          factors, group_.rate_factors() +
                                       MemoryMap::rate_factor_count(offset) * sizeof(float))};
      for (const Location slot : group_.slots) {
        updated.slots.push_back(blocks(graph_, slot + part.in_slot, bytes));
      }
      update(graph_, step_, updated, optimizer_.rule);
      if (!shares_work_ || part.is_replicated()) continue;
      graph_.add_node(Operation(StartBucket{CollectiveKind::all_gather}),
                      {blocks(graph_, group_.weights + part.whole.offset, part.whole.bytes)}, {});
    }
    if (shares_work_) graph_.add_node(Operation(FinishBuckets{}), {}, {});
  }

  Graph& graph_;
  const StepTensors& step_;
  const StepCompiler& compiler_;
  const MemoryMap& map_;
  const MemoryMap::PhaseBuffers& buffers_;
  const MemoryMap::Group& group_;
  const Optimizer& optimizer_;
  bool shares_work_;
};

}  // namespace

TensorId blocks(Graph& graph, Location location, std::size_t bytes) {
  return graph.source({{static_cast<std::int64_t>(bytes / kAlignment), kBlockWidth}}, location);
}

void add_update(Graph& graph, const StepTensors& step, const StepCompiler& compiler,
                std::size_t phase, const TensorIds& rewritten, bool has_peers) {
  UpdateBuilder(graph, step, compiler, phase, has_peers).build(rewritten);
}

}  // namespace trainer
