#include "device/cuda/convolution_planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace trainer {
namespace {

/// The answer that `known` has for a problem, or else the one that `find` gives.
template <class Known, class Find>
auto remembered(Known& known, const Convolution& p, const Epilogue& epilogue, Find find) {
  for (const auto& [convolution, its_epilogue, answer] : known) {
    if (convolution == p && its_epilogue == epilogue) return answer;
  }
  auto answer = find();
  known.emplace_back(p, epilogue, answer);
  return answer;
}

CudnnEngine::Notes notes_of(std::initializer_list<cudnnBackendNumericalNote_t> list) {
  CudnnEngine::Notes notes;
  for (const cudnnBackendNumericalNote_t note : list) notes.set(note);
  return notes;
}

/// cuDNN wants two axes or three, and has more engines where the padding is even. Padding at the
/// end is even for the asking where no window reaches the odd element.
Window cudnn_window(const Convolution& p) {
  Window window = with_rank(p.window, 2);
  for (WindowAxis& axis : window) {
    WindowAxis even = axis;
    even.pad_after = axis.pad_before;
    if (even.input + 2 * even.pad_before >= even.reach() && even.output() == axis.output()) {
      axis = even;
    }
  }
  return window;
}

/// What is odd of the padding becomes real zeros at the end of x.
Window evenly_padded(Window window) {
  for (WindowAxis& axis : window) {
    axis.input += axis.pad_after - axis.pad_before;
    axis.pad_after = axis.pad_before;
  }
  return window;
}

CudnnConvolution::Arrays arrays_for(const Convolution& p, const Window& window,
                                    bool channels_last) {
  const auto array = [&](Shape shape) {
    if (element_count(shape) > kMaxElements) {
      throw InputError(
          fmt::format("a padded tensor of shape {} is too large for cuDNN.", to_string(shape)),
          "Lower --batch-size, or use more ranks.");
    }
    std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    return CudnnArray::dense(p.type, std::move(shape), channels_last);
  };
  const std::int64_t channels = p.in_channels + p.zero_channels;
  Shape filter{p.out_channels};
  for (const WindowAxis& axis : window) filter.push_back(axis.size);
  filter.push_back(channels / p.groups);
  return {array(input_shape(window, p.batch, channels)), array(filter),
          array(output_shape(window, p.batch, p.out_channels))};
}

CudnnConvolution::Arrays our_arrays(const Convolution& p) {
  return arrays_for(p, cudnn_window(p), true);
}

/// Whether an engine that cuDNN compiles at run time is likely to beat its precompiled one and a
/// pass for the epilogue. The generic one takes longer over the arithmetic, which does not show
/// where memory is the limit. Times are in bytes of memory traffic.
bool run_time_fusion_pays(const Convolution& p, const CudnnConvolution::Arrays& arrays) {
  constexpr double kFlopsPerByte = 250;  // Of cards with tensor cores, in 16 bits.
  constexpr double kSlowdown = 1.5;
  constexpr double kLaunchBytes = 4e6;
  constexpr std::size_t kWideAccess = 16;
  const auto is_wide = [](const CudnnArray& array) {
    return array.sizes[1] * size_of(array.type) % kWideAccess == 0;
  };
  if (!is_wide(arrays.x) || !is_wide(arrays.y)) return false;

  const auto filter = static_cast<double>(element_count(arrays.w.sizes));
  const auto products = [&](const CudnnArray& array) {
    const std::int64_t positions = element_count(array.sizes) / array.sizes[1];
    return 2 * filter * static_cast<double>(positions) / kFlopsPerByte *
           (p.type == DataType::f32 ? 2 : 1);
  };
  const auto traffic = static_cast<double>(arrays.bytes());
  const CudnnArray& result = arrays.result(p.pass);
  // A generic input gradient multiplies the zeros between strides too.
  const double fused = std::max(kSlowdown * products(result), traffic);
  // A fused group that is there anyway may take the epilogue, for less than a read and a write.
  const double apart = std::max(products(arrays.y), traffic) +
                       1.5 * static_cast<double>(result.bytes()) + kLaunchBytes;
  return fused <= apart;
}

}  // namespace

ConvolutionPlan::Workspace ConvolutionPlan::workspace() const {
  Workspace all{.bytes = aligned(ready.engine().workspace_bytes)};
  const auto reserve = [&](std::size_t bytes) {
    return std::exchange(all.bytes, all.bytes + aligned(bytes));
  };
  const CudnnConvolution::Arrays& theirs = ready.arrays();
  all.x = reserve(theirs.x == ours.x ? 0 : theirs.x.bytes());
  all.w = reserve(theirs.w == ours.w ? 0 : theirs.w.bytes());
  all.y = reserve(theirs.y == ours.y ? 0 : theirs.y.bytes());
  all.zero_bias = reserve(ready.epilogue().has_bias ? ours.y.sizes[1] * size_of(ours.y.type) : 0);
  return all;
}

ConvolutionPlanner::ConvolutionPlanner(CudnnCard card, const DeviceOptions& options, Notify notify)
    : card_(std::move(card)), options_(options), notify_(std::move(notify)) {}

std::shared_ptr<const ConvolutionPlan> ConvolutionPlanner::plan(const Convolution& convolution,
                                                                const Epilogue& epilogue) {
  return remembered(plans_, convolution, epilogue, [&] { return make(convolution, epilogue); });
}

ConvolutionPlanner::Plan ConvolutionPlanner::make(const Convolution& p, const Epilogue& epilogue) {
  if (!p.small_workspace) return epilogue.is_empty() ? make_plain(p) : try_fused(p, epilogue);

  Convolution roomy = p;
  roomy.small_workspace = false;
  Plan usual = plan(roomy, epilogue);
  if (!usual || usual->ready.engine().workspace_bytes <= workspace_limit(p)) return usual;
  if (!epilogue.is_empty()) {
    Plan fused = try_fused(p, epilogue);
    return fused ? fused : plan(p, {});
  }
  // Transposing takes more room than a small workspace saves.
  for (const Layout layout : layouts_for(p)) {
    if (layout == Layout::channels_first) continue;
    if (Plan small = try_plain(p, layout, {workspace_limit(p), !options_.tune})) return small;
  }
  return usual;
}

/// Generous for any sensible engine, and a function of the problem and the card alone, so that
/// what else runs on the card cannot change the choice, and with it the result.
std::size_t ConvolutionPlanner::workspace_limit(const Convolution& p) const {
  constexpr std::size_t kAlwaysAllowed = 64U << 20U;
  const std::size_t operands = our_arrays(p).bytes();
  if (p.small_workspace) return Convolution::small_workspace_bytes(operands);
  return std::min(std::max(kAlwaysAllowed, 2 * operands), card_.memory_bytes / 8);
}

std::vector<ConvolutionPlanner::Layout> ConvolutionPlanner::layouts_for(
    const Convolution& p) const {
  const std::size_t version = cudnnGetVersion();
  const bool is_wrong_channels_first =
      p.window.size() == 3 && p.type != DataType::f32 && version < 91500;
  if (options_.channels_first && !is_wrong_channels_first) return {Layout::channels_first};
  if (options_.channels_first) {
    notify_("16-bit 3D convolutions stay channels-last, as cuDNN before 9.15 gets them wrong.");
  }
  std::vector layouts{Layout::as_it_is};
  if (evenly_padded(cudnn_window(p)) != cudnn_window(p)) layouts.push_back(Layout::evenly_padded);
  if (!is_wrong_channels_first) layouts.push_back(Layout::channels_first);
  return layouts;
}

ConvolutionPlanner::Plan ConvolutionPlanner::make_plain(const Convolution& p) {
  // Later demands serve a shape whose only engines are hungry, or are not deterministic.
  for (const Demands& demands :
       {Demands{workspace_limit(p), !options_.tune},
        Demands{card_.memory_bytes / 2, !options_.tune}, Demands{card_.memory_bytes / 2, false}}) {
    for (const Layout layout : layouts_for(p)) {
      if (Plan found = try_plain(p, layout, demands)) {
        announce(*found, layout);
        return found;
      }
    }
  }
  throw InputError(fmt::format("cuDNN has no algorithm on {} for a convolution of {} with {}: {}.",
                               card_.name, to_string(input_shape(p.window, p.batch, p.in_channels)),
                               counted(p.out_channels, "filter"), objection_),
                   "Run 'trainer doctor' to check the installation. If it passes, try another "
                   "--precision or a smaller --batch-size.");
}

ConvolutionPlanner::Plan ConvolutionPlanner::try_plain(const Convolution& p, Layout layout,
                                                       Demands demands) {
  Window window = cudnn_window(p);
  if (layout != Layout::as_it_is) window = evenly_padded(window);
  if (window != evenly_padded(window)) {
    // Only cuDNN's engines for tensor cores pad unevenly at full speed, and not with groups.
    if (p.groups > 1) return nullptr;
    demands.needed_notes = notes_of({CUDNN_NUMERICAL_NOTE_TENSOR_CORE});
  }
  CudnnConvolution graph(card_, p.pass, window, {},
                         arrays_for(p, window, layout != Layout::channels_first));
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (adopt_precompiled(graph, mode, demands)) {
      return std::make_shared<ConvolutionPlan>(
          ConvolutionPlan{our_arrays(p), std::move(graph), demands.repeatable});
    }
  }
  objection_ = graph.objection();
  return nullptr;
}

ConvolutionPlanner::Plan ConvolutionPlanner::try_fused(const Convolution& p, Epilogue epilogue) {
  // The fast engines for groups have no epilogue.
  if (p.pass == Convolution::Pass::weight_gradient || p.groups > 1) return nullptr;
  const Plan plain = plan(p, {});
  const CudnnConvolution::Arrays& arrays = plain->ready.arrays();
  if (arrays.w != plain->ours.w || arrays.result(p.pass) != plain->ours.result(p.pass)) {
    return nullptr;
  }
  const Window window =
      arrays.x == plain->ours.x ? cudnn_window(p) : evenly_padded(cudnn_window(p));
  const Demands demands = demands_to_replace(*plain, workspace_limit(p));
  ConvolutionPlan fused = *plain;
  if (p.pass == Convolution::Pass::forward && !epilogue.has_mask) {
    // The precompiled pattern has a bias, which may as well be zero.
    epilogue.has_bias = true;
    fused.ready = CudnnConvolution(card_, p.pass, window, epilogue, arrays);
    if (!adopt_precompiled(fused.ready, CUDNN_HEUR_MODE_A, demands)) return nullptr;
  } else if (demands.needed_notes[CUDNN_NUMERICAL_NOTE_TENSOR_CORE] &&
             run_time_fusion_pays(p, arrays) && has_generic_engine(p, window, epilogue, demands)) {
    fused.to_compile.emplace(card_, p.pass, window, epilogue, arrays);
  } else {
    return nullptr;
  }
  return std::make_shared<ConvolutionPlan>(std::move(fused));
}

/// An engine with an epilogue must not lack what makes the plain one fast.
ConvolutionPlanner::Demands ConvolutionPlanner::demands_to_replace(const ConvolutionPlan& plain,
                                                                   std::size_t workspace_limit) {
  const CudnnEngine::Notes fast = notes_of(
      {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_FFT});
  return {workspace_limit, plain.is_repeatable, plain.ready.engine().notes & fast};
}

/// Listing these takes a tenth of a second, and a search for what fits tries many batch sizes. So
/// one sample answers for all.
bool ConvolutionPlanner::has_generic_engine(Convolution p, const Window& window,
                                            const Epilogue& epilogue, Demands demands) {
  p.batch = 1;
  p.window = window;
  p.small_workspace = false;
  demands.workspace_limit = workspace_limit(p);
  return remembered(generic_engines_, p, epilogue, [&] {
    CudnnConvolution graph(card_, p.pass, window, epilogue, arrays_for(p, window, true));
    return !acceptable(graph, CUDNN_HEUR_MODE_A, demands).empty();
  });
}

bool ConvolutionPlanner::adopt_precompiled(CudnnConvolution& graph, cudnnBackendHeurMode_t mode,
                                           const Demands& demands) const {
  constexpr std::size_t kTunedRivals = 10;
  std::vector<CudnnEngine> engines = acceptable(graph, mode, demands);
  std::erase_if(engines, std::mem_fn(&CudnnEngine::is_compiled_at_run_time));
  return graph.adopt(engines, demands.workspace_limit, options_.tune ? kTunedRivals : 1);
}

void ConvolutionPlanner::compile(ConvolutionPlan& plan) const {
  constexpr std::size_t kTunedRivals = 3;
  if (!plan.to_compile) return;
  CudnnConvolution& graph = *plan.to_compile;
  const Demands demands = demands_to_replace(plan, plan.ready.engine().workspace_bytes);
  if (graph.adopt(acceptable(graph, CUDNN_HEUR_MODE_A, demands), demands.workspace_limit,
                  options_.tune ? kTunedRivals : 1)) {
    plan.ready = std::move(graph);
  } else {
    notify_(fmt::format(
        "cuDNN cannot compile some convolutions with their epilogues ({}), so those take a pass "
        "more.",
        graph.objection()));
  }
  plan.to_compile.reset();
}

std::vector<CudnnEngine> ConvolutionPlanner::acceptable(CudnnConvolution& graph,
                                                        cudnnBackendHeurMode_t mode,
                                                        const Demands& demands) const {
  // Floats must not become halves, and every sum is taken in fp32.
  CudnnEngine::Notes forbidden = notes_of(
      {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION});
  forbidden[CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = demands.repeatable;
  // Tensor cores round floats to TF32.
  forbidden[CUDNN_NUMERICAL_NOTE_TENSOR_CORE] =
      graph.arrays().x.type == DataType::f32 && options_.precision != Precision::tf32;
  std::vector<CudnnEngine> engines = graph.list_engines(mode);
  std::erase_if(engines, [&](const CudnnEngine& engine) {
    return (engine.notes & forbidden).any() || (~engine.notes & demands.needed_notes).any() ||
           engine.workspace_bytes > demands.workspace_limit;
  });
  return engines;
}

void ConvolutionPlanner::announce(const ConvolutionPlan& plan, Layout layout) const {
  const auto lacks = [&](const char* missing, const char* consequence) {
    notify_(fmt::format("cuDNN has no {} algorithm for some convolutions on {}, so {}.", missing,
                        card_.name, consequence));
  };
  if (layout == Layout::channels_first && !options_.channels_first) {
    lacks("channels-last", "those are transposed to channels-first, which is slower");
  }
  if (!plan.is_repeatable && !options_.tune) lacks("deterministic", "runs will differ by rounding");
}

}  // namespace trainer
