// oneDNN has Keras's gate order, and takes batch-major sequences as they are. The weights and their
// gradients pass through the workspace, in the layouts that it picks for them.

#include "graph/operations/neural/recurrent.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "device/cpu/cpu_device.h"
#include "device/cpu/own_routine.h"
#include "device/cpu/routines.h"

namespace trainer {
namespace {

using Tag = dnnl::memory::format_tag;

constexpr auto kFloat = dnnl::memory::data_type::f32;

Layout matrix(const Recurrent& p, std::int64_t rows, Tag order) {
  return {{1, 1, rows, p.gates(), p.units}, kFloat, order};
}

RecurrentLayouts layouts_of(const Recurrent& p) {
  const std::int64_t biases = p.cell == Cell::gru ? 4 : p.gates();
  return {.x = {{p.steps, p.batch, p.features}, kFloat, Tag::ntc},
          .state = {{1, 1, p.batch, p.units}, kFloat, Tag::ldnc},
          .kernel = matrix(p, p.features, Tag::any),
          .recurrent_kernel = matrix(p, p.units, Tag::any),
          .bias = {{1, 1, biases, p.units}, kFloat, Tag::ldgo},
          .y = {{p.steps, p.batch, p.units}, kFloat, Tag::ntc}};
}

/// In the order of RecurrentOperands.
std::vector<int> argument_kinds() {
  return {DNNL_ARG_SRC_LAYER,      DNNL_ARG_WEIGHTS_LAYER,      DNNL_ARG_WEIGHTS_ITER,
          DNNL_ARG_BIAS,           DNNL_ARG_SRC_ITER,           DNNL_ARG_SRC_ITER_C,
          DNNL_ARG_DST_LAYER,      DNNL_ARG_DST_ITER,           DNNL_ARG_DST_ITER_C,
          DNNL_ARG_DIFF_SRC_LAYER, DNNL_ARG_DIFF_WEIGHTS_LAYER, DNNL_ARG_DIFF_WEIGHTS_ITER,
          DNNL_ARG_DIFF_BIAS,      DNNL_ARG_DIFF_SRC_ITER,      DNNL_ARG_DIFF_SRC_ITER_C,
          DNNL_ARG_DIFF_DST_LAYER, DNNL_ARG_DIFF_DST_ITER,      DNNL_ARG_DIFF_DST_ITER_C,
          DNNL_ARG_WORKSPACE};
}

/// Keras's GRU has two biases for each gate. oneDNN keeps them apart only for the candidate, where
/// it matters: it has z, r, the candidate's for x, and the candidate's for h.
void merge_gru_biases(const float* keras, float* merged, std::int64_t units) {
  const float* for_h = keras + 3 * units;
  std::transform(keras, keras + 2 * units, for_h, merged, std::plus{});
  std::copy_n(keras + 2 * units, units, merged + 2 * units);
  std::copy_n(for_h + 2 * units, units, merged + 3 * units);
}

void spread_gru_bias_gradient(const float* merged, float* keras, std::int64_t units) {
  std::copy_n(merged, 3 * units, keras);
  std::copy_n(merged, 2 * units, keras + 3 * units);
  std::copy_n(merged + 3 * units, units, keras + 5 * units);
}

class RecurrentRoutine : public Routine {
 public:
  RecurrentRoutine(const OneDnn& library, const Recurrent& p, const dnnl::primitive_desc& primitive)
      : problem_(p), call_(library, primitive, argument_kinds()) {
    scratch_bytes_ = call_.scratch_bytes();
    const auto stage = [&](int kind, std::int64_t rows, bool is_gradient) {
      const Layout ours = matrix(p, rows, Tag::ldigo);
      const Layout theirs = primitive.query_md(dnnl::query::exec_arg_md, kind);
      const Call reorder(
          library, is_gradient ? library.reorder(theirs, ours) : library.reorder(ours, theirs),
          {DNNL_ARG_FROM, DNNL_ARG_TO});
      scratch_bytes_ = std::max(scratch_bytes_, reorder.scratch_bytes());
      return StagedMatrix{set_aside(theirs), reorder};
    };
    const Layout bias = layouts_of(p).bias;
    weights_.emplace(StagedWeights{stage(DNNL_ARG_WEIGHTS_LAYER, p.features, false),
                                   stage(DNNL_ARG_WEIGHTS_ITER, p.units, false), set_aside(bias)});
    if (p.pass != Recurrent::Pass::backward) return;
    gradients_.emplace(StagedWeights{stage(DNNL_ARG_DIFF_WEIGHTS_LAYER, p.features, true),
                                     stage(DNNL_ARG_DIFF_WEIGHTS_ITER, p.units, true),
                                     set_aside(bias)});
  }

  std::size_t workspace_bytes() const override { return staged_bytes_ + scratch_bytes_; }

  void run(const Operands& io, std::byte* workspace) override {
    const RecurrentOperands ours(problem_, io);
    const Arrays v = weights_->stand_in_for(ours.values, workspace);
    const Arrays d = gradients_ ? gradients_->stand_in_for(ours.gradients, workspace) : Arrays{};
    std::byte* scratch = workspace + staged_bytes_;

    stage_weights(ours.values, v, scratch);
    // oneDNN adds to the weights' gradients.
    if (gradients_) std::memset(d.kernel, 0, staged_bytes_ - gradients_->kernel.offset);
    call_.run({v.x, v.kernel, v.recurrent_kernel, v.bias, v.first_h, v.first_c, v.y, v.last_h,
               v.last_c, d.x, d.kernel, d.recurrent_kernel, d.bias, d.first_h, d.first_c, d.y,
               d.last_h, d.last_c, ours.reserve},
              scratch);
    if (gradients_) collect_gradients(d, ours.gradients, scratch);
  }

 private:
  using Arrays = RecurrentOperands::Arrays;

  struct StagedMatrix {
    std::size_t offset;
    Call reorder;
  };
  struct StagedWeights {
    StagedMatrix kernel, recurrent_kernel;
    std::size_t bias_offset;

    Arrays stand_in_for(Arrays arrays, std::byte* workspace) const {
      arrays.kernel = workspace + kernel.offset;
      arrays.recurrent_kernel = workspace + recurrent_kernel.offset;
      arrays.bias = workspace + bias_offset;
      return arrays;
    }
    void reorder(const Arrays& from, const Arrays& to, std::byte* scratch) {
      kernel.reorder.run({from.kernel, to.kernel}, scratch);
      recurrent_kernel.reorder.run({from.recurrent_kernel, to.recurrent_kernel}, scratch);
    }
  };

  std::size_t set_aside(const Layout& layout) {
    return std::exchange(staged_bytes_, staged_bytes_ + aligned(layout.get_size()));
  }

  void stage_weights(const Arrays& from, const Arrays& to, std::byte* scratch) {
    weights_->reorder(from, to, scratch);
    convert_bias(from, to, merge_gru_biases);
  }

  void collect_gradients(const Arrays& from, const Arrays& to, std::byte* scratch) {
    gradients_->reorder(from, to, scratch);
    convert_bias(from, to, spread_gru_bias_gradient);
  }

  void convert_bias(const Arrays& from, const Arrays& to,
                    void (*for_gru)(const float*, float*, std::int64_t)) const {
    const auto* source = static_cast<const float*>(from.bias);
    auto* target = static_cast<float*>(to.bias);
    if (problem_.cell == Cell::gru) return for_gru(source, target, problem_.units);
    std::copy_n(source, problem_.gates() * problem_.units, target);
  }

  Recurrent problem_;
  Call call_;
  std::size_t staged_bytes_ = 0;
  std::size_t scratch_bytes_ = 0;
  std::optional<StagedWeights> weights_, gradients_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Recurrent& recurrent) {
  ensure(recurrent.type == DataType::f32, "the CPU's recurrent cells compute in fp32");
  if (library.has_own_routines) {
    if (std::unique_ptr<Routine> own = make_lstm(recurrent, library.threads)) return own;
  }
  const dnnl::primitive_desc primitive = library.onednn.recurrent(recurrent, layouts_of(recurrent));
  if (primitive.workspace_desc().get_size() > recurrent.reserve().bytes()) {
    throw RunError(cpu_library_version() + " needs more memory for a recurrent layer than planned.",
                   "Give the layer unroll: true, and please report this fault in trainer.");
  }
  return std::make_unique<RecurrentRoutine>(library.onednn, recurrent, primitive);
}

}  // namespace trainer
