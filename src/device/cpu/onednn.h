#pragma once

// What the oneDNN routines share. All differences between oneDNN 2 and 3 end in onednn.cpp.

#include <oneapi/dnnl/dnnl.hpp>

#include <vector>

#include "base/data_type.h"

namespace trainer {

struct Convolution;
struct Recurrent;

using Layout = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

dnnl::memory::data_type onednn_type(DataType type);

struct ConvolutionLayouts {
  Layout x, w, y;
  Dims strides, gaps, pad_before, pad_after;  ///< oneDNN counts a dilation's gaps, from zero.
};

struct RecurrentLayouts {
  Layout x, state, kernel, recurrent_kernel, bias, y;
};

/// Its primitives take their scratch memory from the caller, so that it can be planned.
class OneDnn {
 public:
  OneDnn();

  const dnnl::engine& engine() const { return engine_; }
  const dnnl::stream& stream() const { return stream_; }
  bool has_bf16() const;
  static bool has_amx();

  dnnl::primitive_desc convolution(const Convolution& problem,
                                   const ConvolutionLayouts& layouts) const;
  dnnl::matmul::primitive_desc matmul(const Layout& a, const Layout& b, const Layout& c) const;
  dnnl::primitive_desc recurrent(const Recurrent& problem, const RecurrentLayouts& layouts) const;
  dnnl::reorder::primitive_desc reorder(const Layout& from, const Layout& to) const;

 private:
  dnnl::engine engine_;
  dnnl::stream stream_;
  dnnl::primitive_attr attributes_;
};

/// A primitive with its tensors, made once. Running it only sets pointers.
class Call {
 public:
  Call(const OneDnn& library, const dnnl::primitive_desc_base& description,
       const std::vector<int>& argument_kinds);

  std::size_t scratch_bytes() const { return scratch_bytes_; }
  /// One pointer for each argument kind; null for those that the primitive lacks.
  void run(std::initializer_list<void*> tensors, void* scratch);

 private:
  dnnl::stream stream_;
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;  ///< Made on the first run: planning asks for many that never run.
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
  std::size_t scratch_bytes_;
};

}  // namespace trainer
