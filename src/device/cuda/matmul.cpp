#include "graph/operations/matmul.h"

#include "device/cuda/cuda_device.h"
#include "graph/operands.h"

namespace trainer {
namespace {

cudaDataType_t cublas_type(DataType type) {
  if (type == DataType::f32) return CUDA_R_32F;
  return type == DataType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

class MatmulRoutine : public Routine {
 public:
  MatmulRoutine(const CudaDevice& device, const Matmul& problem)
      : handle_(device.cublas()),
        problem_(problem),
        compute_(device.options().precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                               : CUBLAS_COMPUTE_32F) {}

  std::size_t workspace_bytes() const override { return 0; }

  /// cuBLAS is column-major, so to it each of our matrices looks transposed: it computes
  /// c' = b' a'. A leading dimension is the length of a stored row.
  void run(const Operands& io, std::byte* /*workspace*/) override {
    const auto operation = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto m = static_cast<int>(problem_.m);
    const auto n = static_cast<int>(problem_.n);
    const auto k = static_cast<int>(problem_.k);
    const int a_row = problem_.transpose_a ? m : k;
    const int b_row = problem_.transpose_b ? k : n;
    const cudaDataType_t type = cublas_type(problem_.type);
    const float one = 1;
    const float zero = 0;
    check(cublasGemmEx(handle_, operation(problem_.transpose_b), operation(problem_.transpose_a), n,
                       m, k, &one, io.in(1).values.data, type, b_row, io.in(0).values.data, type,
                       a_row, &zero, io.out().values.data, type, n, compute_, CUBLAS_GEMM_DEFAULT),
          "multiplying matrices");
  }

 private:
  cublasHandle_t handle_;
  Matmul problem_;
  cublasComputeType_t compute_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Matmul& matmul,
                                      const Epilogue& epilogue) {
  if (!epilogue.is_empty()) return nullptr;
  return std::make_unique<MatmulRoutine>(device, matmul);
}

}  // namespace trainer
