#include "graph/operations/matmul.h"

#include "base/error.h"
#include "device/cpu/routines.h"
#include "graph/operands.h"
#include "graph/operations/neural/convolution.h"

namespace trainer {
namespace {

using Pass = Convolution::Pass;
using Tag = dnnl::memory::format_tag;

Layout matrix(std::int64_t rows, std::int64_t columns, DataType type, bool transposed) {
  return {{rows, columns}, onednn_type(type), transposed ? Tag::ba : Tag::ab};
}

class MatmulRoutine : public Routine {
 public:
  MatmulRoutine(const OneDnn& library, const Matmul& p)
      : call_(library,
              library.matmul(matrix(p.m, p.k, p.type, p.transpose_a),
                             matrix(p.k, p.n, p.type, p.transpose_b),
                             matrix(p.m, p.n, p.type, false)),
              {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}) {}

  std::size_t workspace_bytes() const override { return call_.scratch_bytes(); }

  void run(const Operands& io, std::byte* workspace) override {
    call_.run({io.in(0).values.data, io.in(1).values.data, io.out().values.data}, workspace);
  }

 private:
  Call call_;
};

/// A product is a pass of a convolution without a window.
Convolution as_convolution(const Matmul& p) {
  ensure(!p.transpose_a || !p.transpose_b, "a product has at most one transposed operand");
  if (p.transpose_a) return {Pass::weight_gradient, p.type, p.k, p.m, p.n};
  if (p.transpose_b) return {Pass::input_gradient, p.type, p.m, p.n, p.k};
  return {Pass::forward, p.type, p.m, p.k, p.n};
}

/// Few samples do not repay packing a large matrix of floats, which oneDNN reads as it lies.
bool is_better_unpacked(const Convolution& p) {
  constexpr std::int64_t kFewSamples = 256, kLargeMatrix = 1 << 18;
  return p.type == DataType::f32 && p.batch < kFewSamples &&
         p.in_channels * p.out_channels > kLargeMatrix;
}

}  // namespace

std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Matmul& matmul,
                                      const Epilogue& epilogue) {
  if (const Convolution p = as_convolution(matmul); !is_better_unpacked(p)) {
    if (auto own = make_own_routine(library, p, epilogue)) return own;
  }
  if (!epilogue.is_empty()) return nullptr;
  return std::make_unique<MatmulRoutine>(library.onednn, matmul);
}

}  // namespace trainer
