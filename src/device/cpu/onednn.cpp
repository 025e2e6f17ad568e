#include "device/cpu/onednn.h"

#include "base/error.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/recurrent.h"

namespace trainer {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

/// oneDNN 2 builds an operation descriptor first; oneDNN 3 takes its arguments directly.
/// `hint` is empty, or the forward pass that a gradient belongs to.
template <class Primitive, class... Hint>
auto describer(const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
               const Hint&... hint) {
  return [=](const auto&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(engine, arguments..., hint..., attributes);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes,
                                              engine, hint...);
#endif
  };
}

/// A backward pass lists the forward pass's layouts twice: for the values, and for their gradients.
template <class Forward, class Backward, class... Options, class... Layouts>
dnnl::primitive_desc describe_cell(const dnnl::engine& engine,
                                   const dnnl::primitive_attr& attributes, Recurrent::Pass pass,
                                   const std::tuple<Options...>& options,
                                   const Layouts&... layouts) {
  const dnnl::prop_kind kind = pass == Recurrent::Pass::inference
                                   ? dnnl::prop_kind::forward_inference
                                   : dnnl::prop_kind::forward_training;
  const auto forward = [&] {
    return describer<Forward>(engine, attributes)(kind, std::get<Options>(options)..., layouts...);
  };
  if (pass != Recurrent::Pass::backward) return forward();
  return describer<Backward>(engine, attributes, forward())(
      dnnl::prop_kind::backward, std::get<Options>(options)..., layouts..., layouts...);
}

}  // namespace

dnnl::memory::data_type onednn_type(DataType type) {
  ensure(type == DataType::f32 || type == DataType::bf16, "the CPU computes in fp32 or bf16");
  return type == DataType::f32 ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::bf16;
}

OneDnn::OneDnn() : engine_(dnnl::engine::kind::cpu, 0), stream_(engine_) {
  attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
}

bool OneDnn::has_bf16() const {
  const Layout square({16, 16}, dnnl::memory::data_type::bf16, dnnl::memory::format_tag::ab);
  try {
    matmul(square, square, square);
    return true;
  } catch (const dnnl::error&) {
    return false;
  }
}

bool OneDnn::has_amx() {
  // An instruction set's bits include those of the sets that it extends.
  const auto amx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & amx) == amx;
}

dnnl::primitive_desc OneDnn::convolution(const Convolution& problem,
                                         const ConvolutionLayouts& layouts) const {
  const auto& [x, w, y, strides, gaps, before, after] = layouts;
  auto forward = describer<dnnl::convolution_forward>(engine_, attributes_)(
      dnnl::prop_kind::forward_training, kDirect, x, w, y, strides, gaps, before, after);
  if (problem.pass == Convolution::Pass::forward) return forward;
  if (problem.pass == Convolution::Pass::input_gradient) {
    return describer<dnnl::convolution_backward_data>(engine_, attributes_, forward)(
        kDirect, x, w, y, strides, gaps, before, after);
  }
  return describer<dnnl::convolution_backward_weights>(engine_, attributes_, forward)(
      kDirect, x, w, y, strides, gaps, before, after);
}

dnnl::matmul::primitive_desc OneDnn::matmul(const Layout& a, const Layout& b,
                                            const Layout& c) const {
  return describer<dnnl::matmul>(engine_, attributes_)(a, b, c);
}

dnnl::primitive_desc OneDnn::recurrent(const Recurrent& problem,
                                       const RecurrentLayouts& layouts) const {
  constexpr auto kOnwards = dnnl::rnn_direction::unidirectional_left2right;
  const auto& [x, state, kernel, recurrent_kernel, bias, y] = layouts;
  if (problem.cell == Cell::lstm) {
    return describe_cell<dnnl::lstm_forward, dnnl::lstm_backward>(
        engine_, attributes_, problem.pass, std::tuple{kOnwards}, x, state, state, kernel,
        recurrent_kernel, bias, y, state, state);
  }
  if (problem.cell == Cell::gru) {
    return describe_cell<dnnl::lbr_gru_forward, dnnl::lbr_gru_backward>(
        engine_, attributes_, problem.pass, std::tuple{kOnwards}, x, state, kernel,
        recurrent_kernel, bias, y, state);
  }
  const auto activation =
      problem.cell == Cell::tanh ? dnnl::algorithm::eltwise_tanh : dnnl::algorithm::eltwise_relu;
  return describe_cell<dnnl::vanilla_rnn_forward, dnnl::vanilla_rnn_backward>(
      engine_, attributes_, problem.pass, std::tuple{activation, kOnwards}, x, state, kernel,
      recurrent_kernel, bias, y, state);
}

dnnl::reorder::primitive_desc OneDnn::reorder(const Layout& from, const Layout& to) const {
  return {engine_, from, engine_, to, attributes_};
}

Call::Call(const OneDnn& library, const dnnl::primitive_desc_base& description,
           const std::vector<int>& argument_kinds)
    : stream_(library.stream()),
      description_(description),
      scratch_bytes_(description.scratchpad_desc().get_size()) {
  const auto add = [&](int kind) {
    const Layout layout = description.query_md(dnnl::query::exec_arg_md, kind);
    const dnnl::memory& memory = memories_.emplace_back(layout, library.engine(), nullptr);
    if (!layout.is_zero()) arguments_.push_back({kind, memory.get()});
  };
  for (const int kind : argument_kinds) add(kind);
  if (scratch_bytes_ > 0) add(DNNL_ARG_SCRATCHPAD);
}

void Call::run(std::initializer_list<void*> tensors, void* scratch) {
  if (!primitive_) primitive_ = dnnl::primitive(description_.get());
  auto memory = memories_.begin();
  for (void* tensor : tensors) (memory++)->set_data_handle(tensor);
  if (scratch_bytes_ > 0) memory->set_data_handle(scratch);
  dnnl::error::wrap_c_api(
      dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()),
                             arguments_.data()),
      "oneDNN could not run a primitive");
}

}  // namespace trainer
