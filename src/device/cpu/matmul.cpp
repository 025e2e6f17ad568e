#include "graph/operations/matmul.h"

#include <array>

#include "base/error.h"
#include "device/cpu/own_routine.h"
#include "device/cpu/routines.h"
#include "graph/operands.h"
#include "graph/operations/neural/convolution.h"

namespace trainer {
namespace {

using Pass = Convolution::Pass;
using Tag = dnnl::memory::format_tag;

Layout matrices(const Matmul& p, std::int64_t rows, std::int64_t columns, bool transposed) {
  if (p.batches == 1) return {{rows, columns}, onednn_type(p.type), transposed ? Tag::ba : Tag::ab};
  return {{p.batches, rows, columns}, onednn_type(p.type), transposed ? Tag::acb : Tag::abc};
}

class MatmulRoutine : public Routine {
 public:
  MatmulRoutine(const OneDnn& library, const Matmul& p)
      : call_(library,
              library.matmul(matrices(p, p.m, p.k, p.transpose_a),
                             matrices(p, p.k, p.n, p.transpose_b), matrices(p, p.m, p.n, false)),
              {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}) {}

  std::size_t workspace_bytes() const override { return call_.scratch_bytes(); }

  void run(const Operands& io, std::byte* workspace) override {
    call_.run({io.in(0).values.data, io.in(1).values.data, io.out().values.data}, workspace);
  }

 private:
  Call call_;
};

/// Each of `parts` threads takes whole matrices through the routine for one.
class MatrixBatch : public Routine {
 public:
  MatrixBatch(const Matmul& p, std::unique_ptr<Routine> single, int parts)
      : p_(p), single_(std::move(single)), parts_(parts) {}

  std::size_t workspace_bytes() const override { return parts_ * part_bytes(); }

  void run(const Operands& io, std::byte* workspace) override {
    in_parallel(parts_, [&](int part) {
      const Stretch mine(p_.batches, part, parts_);
      for (std::int64_t i = mine.begin; i < mine.end; ++i) {
        const std::array inputs{Operand{advanced(io.in(0), i * p_.m * p_.k)},
                                Operand{advanced(io.in(1), i * p_.k * p_.n)}};
        const std::int64_t first = i * p_.m * p_.n;
        const std::array outputs{Operand{advanced(io.out(), first)}};
        kernels::Epilogue epilogue = io.epilogue();
        epilogue.addend = advanced(epilogue.addend, first);
        epilogue.mask = advanced(epilogue.mask, first);
        single_->run({inputs, outputs, epilogue}, workspace + part * part_bytes());
      }
    });
  }

 private:
  std::size_t part_bytes() const { return aligned(single_->workspace_bytes()); }

  Matmul p_;
  std::unique_ptr<Routine> single_;
  int parts_;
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

std::unique_ptr<Routine> make_own_product(const CpuLibrary& library, const Matmul& matmul,
                                          const Epilogue& epilogue) {
  const Convolution p = as_convolution(matmul);
  if (is_better_unpacked(p)) return nullptr;
  if (matmul.batches == 1) return make_own_routine(library, p, epilogue);
  // Where a few matrices would leave threads idle, all threads share each.
  const bool is_even =
      matmul.batches % library.threads == 0 || matmul.batches > 4 * library.threads;
  CpuLibrary for_one = library;
  if (is_even) for_one.threads = 1;
  std::unique_ptr<Routine> single = make_own_routine(for_one, p, epilogue);
  if (!single) return nullptr;
  return std::make_unique<MatrixBatch>(matmul, std::move(single), is_even ? library.threads : 1);
}

}  // namespace

std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Matmul& matmul,
                                      const Epilogue& epilogue) {
  if (auto own = make_own_product(library, matmul, epilogue)) return own;
  if (!epilogue.is_empty()) return nullptr;
  return std::make_unique<MatmulRoutine>(library.onednn, matmul);
}

}  // namespace trainer
