#include "graph/fusion/group_builder.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/operations/elementwise.h"
#include "graph/operations/reduction.h"

namespace trainer {
namespace {

using Step = FusedGroup::Step;

/// How a tensor is laid over a group's positions, whatever shapes the views between them have.
/// Position i, counted flat, has the digit i % end / begin for each span. The tensor has an element
/// for each combination of its spans' digits.
struct DigitSpan {
  std::int64_t begin, end;
  auto operator<=>(const DigitSpan&) const = default;  // NOLINT(modernize-use-nullptr): misfires
};
using Access = std::vector<DigitSpan>;

Access access_to(std::initializer_list<DigitSpan> spans) {
  Access access(spans);
  std::erase_if(access, [](DigitSpan span) { return span.begin == span.end; });
  return access;
}

Access broadcast_access(const Shape& part, const Shape& whole) {
  Access access;
  std::int64_t faster = 1;
  for (std::size_t a = 1; a <= part.size(); ++a) {
    const std::int64_t end = faster * whole[whole.size() - a];
    if (part[part.size() - a] > 1) {
      if (access.empty() || access.back().end != faster) access.push_back({faster, end});
      access.back().end = end;
    }
    faster = end;
  }
  return access;
}

bool reduces_rows(const Reduce& reduce) {
  return reduce.inner == 1 && reduce.length <= FusedGroup::kLongestReducedRow;
}

class GroupBuilder {
 public:
  GroupBuilder(const Graph& graph, const GroupRequest& request)
      : graph_(graph), request_(request), size_(positions_of(request.members[0])) {}

  std::optional<BuiltGroup> build() && {
    for (const TensorId member : request_.members) add_member(member);
    if (!fits_ || !choose_domain()) return std::nullopt;
    finish_arrays();
    keep_used_steps();
    return std::move(built_);
  }

 private:
  std::int64_t positions_of(TensorId member) const {
    const Node& node = *graph_.producer(member);
    return graph_.spec(node.operation.as<Reduce>() ? node.inputs[0] : member).count();
  }
  Access everywhere() const { return access_to({{1, size_}}); }
  Access by_row() const { return access_to({{reduced_->length, size_}}); }

  /// Returns a step, so that building can go on to its end.
  int give_up() {
    fits_ = false;
    return constant(0);
  }

  void add_member(TensorId member) {
    const Node& node = *graph_.producer(member);
    const auto* reduce = node.operation.as<Reduce>();
    FusedGroup::Output output{.type = graph_.spec(member).type};
    Access access = everywhere();
    if (reduce) {
      if (reduced_ && (reduced_->length != reduce->length || reduced_->inner != reduce->inner)) {
        fits_ = false;
      }
      fits_ &= positions_of(member) == size_;
      if (!fits_) return;
      reduced_ = reduce;
      const std::int64_t inner = reduce->inner;
      access = access_to({{1, inner}, {inner * reduce->length, size_}});
      output.step = value_of(node.inputs[0], everywhere(), node);
      if (reduces_rows(*reduce)) {
        output.step = add({.kind = Step::Kind::reduce_row,
                           .reduction = reduce->kind,
                           .arguments = {output.step, -1, -1}});
        values_[{member, access}] = output.step;
      } else {
        output.reduction = reduce->kind;
      }
    } else {
      if (positions_of(member) != size_) {
        // Many threads read a row's inputs, so none may write over one of them.
        fits_ &= reduced_ && reduces_rows(*reduced_) && !graph_.location(member) &&
                 positions_of(member) * reduced_->length == size_;
        if (!fits_) return;
        access = by_row();
      }
      output.step = compute(node, access);
    }
    note_cuts(access);
    if (!request_.is_stored(member)) return;
    built_.outputs.push_back(member);
    built_.group.outputs.push_back(output);
    output_accesses_.push_back(access);
  }

  int value_of(TensorId view, const Access& access, const Node& reader) {
    const TensorId tensor = graph_.owner(view);
    const bool is_loaded = request_.is_loaded(tensor);
    if (!fits_ || (is_loaded && !request_.is_unchanged(tensor, reader))) return give_up();
    if (const auto known = values_.find({tensor, access}); known != values_.end()) {
      return known->second;
    }
    note_cuts(access);
    if (is_loaded) return values_[{tensor, access}] = load(tensor, access);
    const Node& node = *graph_.producer(tensor);
    if (!node.operation.as<Elementwise>()) return give_up();
    return values_[{tensor, access}] = as_stored(tensor, compute(node, access));
  }

  int load(TensorId tensor, const Access& access) {
    built_.inputs.push_back(tensor);
    input_accesses_.push_back(access);
    return add({.kind = Step::Kind::load, .input = static_cast<int>(built_.inputs.size()) - 1});
  }

  /// A tensor has one value, whether a group loads it or computes it again. A comparison with a
  /// maximum relies on that.
  int as_stored(TensorId tensor, int step) {
    const DataType type = graph_.spec(tensor).type;
    if (type == DataType::f32 || !request_.is_stored(tensor)) return step;
    return add({.kind = Step::Kind::apply,
                .op = type == DataType::bf16 ? ScalarOp::round_to_bf16 : ScalarOp::round_to_f16,
                .arguments = {step, -1, -1}});
  }

  int compute(const Node& node, const Access& access) {
    const TensorSpec& result = graph_.spec(node.outputs[0]);
    Step step{.kind = Step::Kind::apply, .op = node.operation.as<Elementwise>()->op};
    auto* slot = step.arguments.begin();
    for (const TensorOrNumber& argument : arguments_of(node)) {
      const auto* input = std::get_if<TensorId>(&argument);
      if (!input) {
        *slot++ = constant(std::get<float>(argument));
      } else if (graph_.spec(*input).count() == result.count()) {
        *slot++ = value_of(*input, access, node);
      } else if (graph_.spec(*input).count() == 1 || result.count() == size_) {
        *slot++ = value_of(*input, broadcast_access(graph_.shape(*input), result.shape), node);
      } else {
        return give_up();  // A broadcast of a broadcast is worth storing.
      }
    }
    return add(simplified(step));
  }

  Step simplified(Step step) const {
    auto& [a, b, c] = step.arguments;
    const auto is = [&](int argument, float value) {
      const Step& other = built_.group.steps[argument];
      return other.kind == Step::Kind::constant && other.value == value;
    };
    if (step.op == ScalarOp::multiply_add && (is(c, 0) || is(b, 1))) {
      step.op = is(c, 0) ? ScalarOp::multiply : ScalarOp::add;
      if (step.op == ScalarOp::add) b = c;
      c = -1;
    }
    if (step.op == ScalarOp::multiply && is(b, 1)) step.op = ScalarOp::copy;
    return step;
  }

  int constant(float value) { return add({.kind = Step::Kind::constant, .value = value}); }

  int add(const Step& step) {
    if (step.kind == Step::Kind::apply && step.op == ScalarOp::copy) return step.arguments[0];
    std::vector<Step>& steps = built_.group.steps;
    const auto index = static_cast<int>(std::ranges::find(steps, step) - steps.begin());
    if (index == std::ssize(steps)) steps.push_back(step);
    return index;
  }

  void note_cuts(const Access& access) {
    for (const DigitSpan span : access) cuts_.insert({span.begin, span.end});
  }

  /// An axis lies between each two cuts.
  bool choose_domain() {
    FusedGroup& group = built_.group;
    cuts_.insert({1, size_});
    std::vector<std::int64_t> cuts(cuts_.begin(), cuts_.end());
    if (reduced_) {
      const std::int64_t columns = reduces_rows(*reduced_) ? reduced_->length : reduced_->inner;
      if (columns == 1) cuts.insert(cuts.begin(), 1);
      if (cuts[1] != columns) return false;
      if (!reduces_rows(*reduced_)) {
        group.reduced_axis_count = std::count_if(cuts.begin() + 2, cuts.end(), [&](auto cut) {
          return cut <= columns * reduced_->length;
        });
      }
    }
    if (cuts.size() == 1) cuts.push_back(1);
    for (std::size_t c = cuts.size() - 1; c > 0; --c) {
      if (cuts[c] % cuts[c - 1] != 0) return false;
      group.domain.push_back(cuts[c] / cuts[c - 1]);
      axis_spans_.push_back({cuts[c - 1], cuts[c]});
    }
    return group.domain.size() <= FusedGroup::kMaxAxes;
  }

  FusedGroup::AxisSet axes_of(const Access& access) const {
    FusedGroup::AxisSet axes = 0;
    for (std::size_t a = 0; a < axis_spans_.size(); ++a) {
      const DigitSpan axis = axis_spans_[a];
      const auto holds = [&](DigitSpan span) {
        return span.begin <= axis.begin && axis.end <= span.end;
      };
      if (std::ranges::any_of(access, holds)) axes |= 1U << a;
    }
    return axes;
  }

  void finish_arrays() {
    FusedGroup& group = built_.group;
    for (std::size_t i = 0; i < built_.inputs.size(); ++i) {
      group.inputs.push_back({graph_.spec(built_.inputs[i]).type, axes_of(input_accesses_[i])});
    }
    for (std::size_t o = 0; o < group.outputs.size(); ++o) {
      group.outputs[o].axes = axes_of(output_accesses_[o]);
      if (group.outputs[o].reduction) group.outputs[o].axes |= group.column_axis();
    }
    for (Step& step : group.steps) {
      if (step.kind == Step::Kind::load) step.axes = group.inputs[step.input].axes;
      for (const int argument : step.arguments) {
        if (argument >= 0) step.axes |= group.steps[argument].axes;
      }
      if (step.kind == Step::Kind::reduce_row) step.axes &= ~group.column_axis();
    }
  }

  /// Simplifying leaves constants behind.
  void keep_used_steps() {
    FusedGroup& group = built_.group;
    std::vector<bool> is_used(group.steps.size());
    for (const FusedGroup::Output& output : group.outputs) is_used[output.step] = true;
    for (std::size_t s = group.steps.size(); s-- > 0;) {
      for (const int argument : group.steps[s].arguments) {
        if (is_used[s] && argument >= 0) is_used[argument] = true;
      }
    }
    std::vector<int> new_index;
    std::vector<Step> kept;
    for (Step step : group.steps) {
      const bool stays = is_used[new_index.size()];
      new_index.push_back(static_cast<int>(kept.size()));
      for (int& argument : step.arguments) argument = argument < 0 ? -1 : new_index[argument];
      if (stays) kept.push_back(step);
    }
    for (FusedGroup::Output& output : group.outputs) output.step = new_index[output.step];
    group.steps = std::move(kept);
  }

  const Graph& graph_;
  const GroupRequest& request_;
  std::int64_t size_;
  bool fits_ = true;
  const Reduce* reduced_ = nullptr;  ///< All of a group's reductions have its sizes.
  std::map<std::pair<TensorId, Access>, int> values_;
  std::set<std::int64_t> cuts_;
  std::vector<DigitSpan> axis_spans_;
  std::vector<Access> input_accesses_, output_accesses_;
  BuiltGroup built_;
};

}  // namespace

bool is_fusible(const Graph& graph, const Node& node) {
  if (!node.operation.as<Elementwise>() && !node.operation.as<Reduce>()) return false;
  const auto is_empty = [&](TensorId tensor) { return graph.spec(tensor).count() == 0; };
  return !is_empty(node.outputs[0]) && std::ranges::none_of(node.inputs, is_empty) &&
         graph.spec(node.outputs[0]).type != DataType::u8;
}

std::optional<BuiltGroup> build_group(const Graph& graph, const GroupRequest& request) {
  return GroupBuilder(graph, request).build();
}

}  // namespace trainer
