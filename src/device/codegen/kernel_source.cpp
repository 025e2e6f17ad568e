#include "device/codegen/kernel_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "base/text.h"

namespace trainer {
namespace {

const char* element_type(DataType type) {
  ensure(type != DataType::f64, "a fused group computes in fp32");
  if (type == DataType::u8) return "std::uint8_t";
  if (type == DataType::f32) return "float";
  return type == DataType::bf16 ? "Bf16" : "F16";
}

const char* reduction_type(Reduction reduction) {
  return reduction == Reduction::sum ? "Sum" : "Maximum";
}

std::string float_literal(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  return fmt::format("{:.8e}F", value);
}

/// Writes the group as a loop over a thread's spans (u) around a loop over their lanes (l). Both
/// are unrolled, so the compiler computes once what is the same in all lanes.
class KernelWriter {
 public:
  KernelWriter(const FusedGroup& group, const Tiling& tiling)
      : group_(group), tiling_(tiling), positions_(element_count(group.domain)) {
    for (int s = 0; s < std::ssize(group.steps); ++s) {
      if (group.steps[s].kind == Kind::constant) known_[s] = float_literal(group.steps[s].value);
    }
  }

  std::string body() && {
    if (tiling_.kind == Tiling::Kind::rows) {
      write_rows();
    } else if (tiling_.kind == Tiling::Kind::columns) {
      write_columns();
    } else {
      write_walk();
      write_turns();
    }
    return std::move(text_);
  }

  /// Whether a span's elements lie side by side.
  bool is_wide(FusedGroup::AxisSet axes) const { return !is_uniform(axes) && covers_spans(axes); }

 private:
  using Kind = FusedGroup::Step::Kind;
  using Steps = std::set<int>;

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_.append(2 * depth_, ' ');
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + "\n";
  }

  void block(const std::string& head, const std::function<void()>& inside) {
    line("{}{{", head);
    ++depth_;
    inside();
    --depth_;
    line("}}");
  }

  void unrolled_loop(char counter, std::int64_t count, const std::function<void()>& inside) {
    line("#pragma unroll");
    block(fmt::format("for (int {0} = 0; {0} < {1}; ++{0}) ", counter, count), inside);
  }

  void for_each_span(const std::function<void()>& inside) {
    unrolled_loop('u', tiling_.unrolled, [&] {
      line("const auto at = walk[u];");
      inside();
    });
  }

  bool covers_spans(FusedGroup::AxisSet axes) const {
    const std::int64_t run = trailing_positions(group_, axes);
    return run % tiling_.lanes == 0 || run == positions_;
  }
  bool is_whole(FusedGroup::AxisSet axes) const {
    return trailing_positions(group_, axes) == positions_;
  }
  /// Whether a span has one element for all its lanes.
  bool is_uniform(FusedGroup::AxisSet axes) const { return !is_whole(axes) && covers_spans(~axes); }

  /// Where an array has its element for a position. Adjacent axes share a term.
  std::string index(FusedGroup::AxisSet axes, const std::string& position) const {
    Names terms;
    std::int64_t faster = 1, stride = 1, length = 1;
    const auto end_term = [&] {
      if (length == 1) return;
      std::string& term = terms.emplace_back(position);
      if (faster > 1) term += fmt::format(" / {}U", faster);
      if (faster * length < positions_) term += fmt::format(" % {}U", length);
      if (stride > 1) term += fmt::format(" * {}U", stride);
      faster *= length;
      stride *= std::exchange(length, 1);
    };
    for (std::size_t axis = group_.domain.size(); axis-- > 0;) {
      if ((axes >> axis & 1U) != 0) {
        length *= group_.domain[axis];
      } else {
        end_term();
        faster *= group_.domain[axis];
      }
    }
    end_term();
    return terms.empty() ? "0" : join(terms, " + ");
  }

  std::string value(int step) const {
    return known_.contains(step) ? known_.at(step) : fmt::format("v{}", step);
  }

  /// With all that they depend on, as far back as what is known.
  Steps steps_for(Steps wanted) const {
    for (int s = static_cast<int>(group_.steps.size()); s-- > 0;) {
      if (known_.contains(s)) wanted.erase(s);
      if (!wanted.contains(s)) continue;
      for (const int argument : group_.steps[s].arguments) {
        if (argument >= 0) wanted.insert(argument);
      }
    }
    return wanted;
  }

  Steps output_steps() const {
    Steps steps;
    for (const FusedGroup::Output& output : group_.outputs) steps.insert(output.step);
    return steps;
  }

  std::set<int> wide_inputs(const Steps& steps) const {
    std::set<int> inputs;
    for (const int s : steps) {
      const FusedGroup::Step& step = group_.steps[s];
      if (step.kind == Kind::load && is_wide(group_.inputs[step.input].axes)) {
        inputs.insert(step.input);
      }
    }
    return inputs;
  }

  std::string wide_load(int input) const {
    return fmt::format("load(in{} + ({}), at)", input,
                       index(group_.inputs[input].axes, "at.first"));
  }

  std::string expression(const FusedGroup::Step& step) const {
    if (step.kind == Kind::apply) {
      Names arguments;
      for (const int argument : step.arguments) {
        if (argument >= 0) arguments.push_back(value(argument));
      }
      return fmt::format("evaluate<ScalarOp::{}>({})", kernels::info_of(step.op).name,
                         join(arguments));
    }
    const FusedGroup::AxisSet axes = group_.inputs[step.input].axes;
    if (is_wide(axes)) {
      return fmt::format("raw{}{}[l]", step.input, early_inputs_.contains(step.input) ? "[u]" : "");
    }
    const bool is_one = is_uniform(axes);
    return fmt::format("at.has({}) ? widen(in{}[{}]) : 0", is_one ? "0" : "l", step.input,
                       index(axes, is_one ? "at.first" : "(at.first + l)"));
  }

  /// Computes the steps in each lane of the span `at`, and then lets `use` write more.
  void write_lanes(const Steps& wanted, const std::function<void()>& use) {
    const Steps steps = steps_for(wanted);
    for (const int input : wide_inputs(steps)) {
      if (!early_inputs_.contains(input)) line("auto raw{} = {};", input, wide_load(input));
    }
    unrolled_loop('l', tiling_.lanes, [&] {
      for (const int s : steps) line("const float v{} = {};", s, expression(group_.steps[s]));
      use();
    });
  }

  /// An output may overwrite an input, so the compiler would not move these above a store itself.
  void write_early_loads() {
    for (const int input : wide_inputs(steps_for(output_steps()))) {
      if (!is_whole(group_.inputs[input].axes)) continue;
      early_inputs_.insert(input);
      line("Raw<{}, {}> raw{}[{}];", element_type(group_.inputs[input].type), tiling_.lanes, input,
           tiling_.unrolled);
    }
    if (early_inputs_.empty()) return;
    for_each_span([&] {
      for (const int input : early_inputs_) line("raw{}[u] = {};", input, wide_load(input));
    });
  }

  void write_accumulation(Reduction reduction, const std::string& total, int term) {
    line("if (at.has(l)) {0} = {1}::combine({0}, {2});", total, reduction_type(reduction),
         value(term));
  }

  void write_outputs() {
    for_each_span([&] {
      line("if (!at.has(0)) continue;");
      for (std::size_t o = 0; o < group_.outputs.size(); ++o) {
        if (!group_.outputs[o].reduction) line("float result{}[{}];", o, tiling_.lanes);
      }
      write_lanes(output_steps(), [&] {
        for (std::size_t o = 0; o < group_.outputs.size(); ++o) {
          const FusedGroup::Output& output = group_.outputs[o];
          if (output.reduction) {
            write_accumulation(*output.reduction, fmt::format("result{}[l]", o), output.step);
          } else {
            line("result{}[l] = {};", o, value(output.step));
          }
        }
      });
      for (std::size_t o = 0; o < group_.outputs.size(); ++o) {
        if (group_.outputs[o].reduction) continue;
        if (is_whole(group_.outputs[o].axes)) {
          line("store(out{0} + at.first, at, result{0});", o);
        } else {
          line("store_rows<{0}>(out{1}, at, result{1});", group_.columns(), o);
        }
      }
    });
  }

  /// The steps that are the same in all of a thread's spans, where others use them.
  Steps invariant_steps() const {
    Steps invariant, used = output_steps();
    for (const int s : steps_for(output_steps())) {
      const FusedGroup::Step& step = group_.steps[s];
      const auto stays = [&](int a) {
        return a < 0 || known_.contains(a) || invariant.contains(a);
      };
      if (step.kind == Kind::load ? (group_.inputs[step.input].axes & tiling_.walked_axes) == 0
                                  : std::ranges::all_of(step.arguments, stays)) {
        invariant.insert(s);
      } else {
        used.insert(step.arguments.begin(), step.arguments.end());
      }
    }
    std::erase_if(invariant, [&](int s) { return !used.contains(s); });
    return invariant;
  }

  void write_invariants() {
    const Steps steps = invariant_steps();
    if (steps.empty()) return;
    for (const int s : steps) line("float kept{}[{}];", s, tiling_.lanes);
    block("", [&] {
      line("const auto at = walk[0];");
      write_lanes(steps, [&] {
        for (const int s : steps) line("kept{0}[l] = v{0};", s);
      });
    });
    for (const int s : steps) known_[s] = fmt::format("kept{}[l]", s);
  }

  void write_turns() {
    if (tiling_.turns > 1) write_invariants();
    const auto write_once = [&] {
      write_early_loads();
      write_outputs();
    };
    if (tiling_.turns == tiling_.unrolled) return write_once();
    line("#pragma unroll 1");
    block("while (true) ", [&] {
      write_once();
      line("if (!walk.advance({})) break;", tiling_.unrolled);
    });
  }

  void write_walk() {
    if (tiling_.slab_threads == 0) {
      line("auto walk = walk_alone<{}, {}, {}>();", tiling_.lanes, tiling_.slab,
           tiling_.line * tiling_.lanes);
    } else {
      line("auto walk = walk_together<{}, {}, {}, {}>();", tiling_.lanes, tiling_.slabs,
           tiling_.slab, tiling_.slab_threads);
    }
  }

  /// The reductions along the rows that wait for no other.
  Steps ready_reductions() const {
    const auto is_reduction = [&](int s) { return group_.steps[s].kind == Kind::reduce_row; };
    Steps ready = steps_for(output_steps());
    std::erase_if(ready, [&](int s) {
      return !is_reduction(s) || std::ranges::count_if(steps_for({s}), is_reduction) > 1;
    });
    return ready;
  }

  void write_rows() {
    const std::int64_t threads = tiling_.slab_threads;
    const std::int64_t own_rows = tiling_.line * tiling_.lanes / group_.columns();
    const std::string row =
        own_rows == 1 ? "0" : fmt::format("(u * {} + l) / {}", tiling_.lanes, group_.columns());
    if (threads > 1) line("__shared__ float shared[{}];", tiling_.block_threads / 32);
    write_walk();
    write_early_loads();
    for (Steps ready; !(ready = ready_reductions()).empty();) {
      Steps terms;
      for (const int s : ready) {
        terms.insert(group_.steps[s].arguments[0]);
        line("float total{}[{}];", s, own_rows);
        line("start<{}>(total{});", reduction_type(group_.steps[s].reduction), s);
        known_[s] = fmt::format("total{}[{}]", s, row);
      }
      for_each_span([&] {
        write_lanes(terms, [&] {
          for (const int s : ready) {
            write_accumulation(group_.steps[s].reduction, value(s), group_.steps[s].arguments[0]);
          }
        });
      });
      if (threads <= 1) continue;
      for (const int s : ready) {
        line("{0} = across_row<{1}, {2}>({0}, shared);", value(s),
             reduction_type(group_.steps[s].reduction), threads);
      }
    }
    write_outputs();
  }

  void write_columns() {
    const auto for_each_reduction = [&](const auto& write) {
      std::int64_t partials = 0;
      for (std::size_t o = 0; o < group_.outputs.size(); ++o) {
        if (!group_.outputs[o].reduction) continue;
        write(o, reduction_type(*group_.outputs[o].reduction), partials);
        partials += partial_count(group_, tiling_);
      }
    };
    line("alignas(16) __shared__ float shared[{}];", tiling_.block_threads * tiling_.lanes);
    line("const ColumnTeam<{}, {}, {}, {}, {}, {}, {}, {}, {}> team(shared);", tiling_.lanes,
         tiling_.slabs, tiling_.slab, group_.columns(), tiling_.line, tiling_.width, tiling_.height,
         tiling_.teams, tiling_.splits);
    line("auto walk = team.walk();");
    for_each_reduction([&](std::size_t o, const char* type, std::int64_t /*partials*/) {
      line("float result{}[{}];", o, tiling_.lanes);
      line("start<{}>(result{});", type, o);
    });
    write_turns();
    if (tiling_.splits > 1) {
      for_each_reduction([&](std::size_t o, const char* type, std::int64_t partials) {
        line("team.leave_partials<{}>(result{}, workspace + {});", type, o, partials);
      });
      line("if (!team.is_last(arrivals)) return;");
    }
    for_each_reduction([&](std::size_t o, const char* type, std::int64_t partials) {
      if (tiling_.splits > 1) {
        line("team.gather_partials<{}>(result{}, workspace + {});", type, o, partials);
      }
      line("team.finish<{0}>(result{1}, out{1});", type, o);
    });
  }

  const FusedGroup& group_;
  const Tiling& tiling_;
  std::int64_t positions_;
  std::map<int, std::string> known_;  ///< The steps that need no computing, and their expressions.
  std::set<int> early_inputs_;
  std::string text_;
  std::size_t depth_ = 1;
};

}  // namespace

KernelSource write_kernel(const FusedGroup& group, std::size_t access_bytes) {
  KernelSource kernel{.tiling = tile(group, access_bytes)};
  const Tiling& tiling = kernel.tiling;
  KernelWriter writer(group, tiling);
  Names parameters;
  const auto add_array = [&](const std::string& declaration, DataType type, bool is_wide) {
    parameters.push_back(declaration);
    kernel.alignments.push_back(
        std::min(size_of(type) * (is_wide ? tiling.lanes : 1), kWidestAccess));
  };
  for (std::size_t i = 0; i < group.inputs.size(); ++i) {
    const auto [type, axes] = group.inputs[i];
    add_array(fmt::format("const {}* in{}", element_type(type), i), type, writer.is_wide(axes));
  }
  for (std::size_t o = 0; o < group.outputs.size(); ++o) {
    const FusedGroup::Output& output = group.outputs[o];
    add_array(fmt::format("{}* out{}", element_type(output.type), o), output.type,
              !output.reduction && writer.is_wide(output.axes));
  }
  parameters.emplace_back("float* workspace");

  const std::string definition =
      fmt::format("({}) {{\n{}}}\n", join(parameters), std::move(writer).body());
  constexpr std::array kKindNames{"map", "rows", "columns"};
  kernel.name =
      fmt::format("fused_{}_{:016x}", kKindNames.at(static_cast<std::size_t>(tiling.kind)),
                  stable_hash(definition));
  kernel.text = fmt::format(
      "#include \"{}\"\nusing namespace trainer::kernels;\nusing namespace "
      "trainer::kernels::fused;\n{}"
      "extern \"C\" __global__ void __launch_bounds__({})\n{}{}",
      kPreludeName,
      tiling.splits > 1 ? fmt::format("__device__ unsigned arrivals[{}];\n", tiling.tiles()) : "",
      tiling.block_threads, kernel.name, definition);
  return kernel;
}

std::size_t kernel_workspace_bytes(const FusedGroup& group, std::size_t access_bytes) {
  const std::int64_t reductions = std::ranges::count_if(
      group.outputs, [](const FusedGroup::Output& output) { return output.reduction.has_value(); });
  return aligned(sizeof(float) * reductions * partial_count(group, tile(group, access_bytes)));
}

}  // namespace trainer
