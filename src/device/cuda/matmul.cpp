// Matrix products on cuBLASLt. It is column-major, so to it each of our matrices looks transposed:
// it computes c' = b' a'. A bias for each of our columns is then one for each of its rows.

#include "graph/operations/matmul.h"

#include <fmt/format.h>

#include "device/cuda/cuda_device.h"
#include "graph/operands.h"

namespace trainer {
namespace {

constexpr const char* kDescribingProduct = "describing a product";
/// All that is promised of a tensor's address.
constexpr std::uint32_t kMatrixAlignment = 16;

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

/// Of matrices that we store as `rows` rows of `columns` values, or else `transposed`.
MatrixLayout matrix_layout(const Matmul& p, std::int64_t rows, std::int64_t columns,
                           bool transposed) {
  if (transposed) std::swap(rows, columns);
  const cudaDataType_t narrow = p.type == DataType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
  auto layout = make_owned<MatrixLayout>(kDescribingProduct, cublasLtMatrixLayoutCreate,
                                         p.type == DataType::f32 ? CUDA_R_32F : narrow, columns,
                                         rows, columns);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
    check(cublasLtMatrixLayoutSetAttribute(layout.get(), name, &value, sizeof value),
          kDescribingProduct);
  };
  if (p.batches > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(p.batches));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  }
  return layout;
}

cublasLtEpilogue_t cublas_epilogue(const Epilogue& epilogue) {
  if (epilogue.has_relu) {
    return epilogue.has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  }
  return epilogue.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

class CublasRoutine : public Routine {
 public:
  CublasRoutine(const CudaDevice& device, const Matmul& p, const Epilogue& epilogue)
      : device_(device),
        a_(matrix_layout(p, p.m, p.k, p.transpose_a)),
        b_(matrix_layout(p, p.k, p.n, p.transpose_b)),
        c_(matrix_layout(p, p.m, p.n, false)) {
    const bool rounds = p.type == DataType::f32 && device.options().precision == Precision::tf32;
    product_ = make_owned<decltype(product_)>(
        kDescribingProduct, cublasLtMatmulDescCreate,
        rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    set(CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, cublas_epilogue(epilogue));
    // The heuristics take the bias's alignment from its address, and do not read it.
    if (epilogue.has_bias) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, device.cublas_workspace().data() + kMatrixAlignment);
    }
  }

  cublasStatus_t choose_algorithm() {
    const auto wishes =
        make_owned<Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>>(
            kDescribingProduct, cublasLtMatmulPreferenceCreate);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(wishes.get(), name, &value, sizeof value),
            kDescribingProduct);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
         std::uint64_t{device_.cublas_workspace().size()});
    // The parts of a split sum are then added in fp32 and in a fixed order.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto matrix :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      wish(matrix, kMatrixAlignment);
    }
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(device_.cublas(), product_.get(), b_.get(), a_.get(),
                                       c_.get(), c_.get(), wishes.get(), 1, &choice_, &count);
    if (status != CUBLAS_STATUS_SUCCESS) return status;
    return count == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : choice_.state;
  }

  /// cuBLASLt's is part of the device's scratch.
  std::size_t workspace_bytes() const override { return 0; }

  void run(const Operands& io, std::byte* /*workspace*/) override {
    const kernels::Epilogue& epilogue = io.epilogue();
    if (epilogue.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue.bias.data);
    // Floats, also for 16-bit data.
    const float one = 1;
    const float addend_weight = epilogue.addend ? 1 : 0;
    void* result = io.out().values.data;
    const std::span<std::byte> workspace = device_.cublas_workspace();
    check(cublasLtMatmul(device_.cublas(), product_.get(), &one, io.in(1).values.data, b_.get(),
                         io.in(0).values.data, a_.get(), &addend_weight,
                         epilogue.addend ? epilogue.addend.data : result, c_.get(), result,
                         c_.get(), &choice_.algo, workspace.data(), workspace.size(),
                         device_.stream(Stream::compute)),
          "multiplying matrices");
  }

 private:
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t name, Value value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer is a value too.
    check(cublasLtMatmulDescSetAttribute(product_.get(), name, &value, sizeof value),
          kDescribingProduct);
  }

  const CudaDevice& device_;
  MatrixLayout a_, b_, c_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Matmul& matmul,
                                      const Epilogue& epilogue) {
  // cuBLASLt's gradient of ReLU wants a mask of bits, not the ReLU's output.
  if (epilogue.has_mask || epilogue.has_bias_gradient) return nullptr;
  auto routine = std::make_unique<CublasRoutine>(device, matmul, epilogue);
  const cublasStatus_t status = routine->choose_algorithm();
  if (status == CUBLAS_STATUS_SUCCESS) return routine;
  if (!epilogue.is_empty()) return nullptr;
  throw InputError(
      fmt::format("cuBLAS has no algorithm on {} for a product of {} with {}: {}.",
                  device.info().name, to_string({matmul.m, matmul.k}),
                  to_string({matmul.k, matmul.n}), cublasLtGetStatusString(status)),
      "Run 'trainer doctor' to check the installation. If it passes, try another --precision or a "
      "smaller --batch-size.");
}

}  // namespace trainer
