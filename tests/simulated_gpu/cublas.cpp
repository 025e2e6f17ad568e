#include <cublas_v2.h>

#include <algorithm>
#include <cstring>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/memory.h"
#include "simulated_gpu/numbers.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/streams.h"

using namespace simulated_gpu;

struct cublasContext {  // NOLINT(readability-identifier-naming)
  int card;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

namespace {

Storage storage_of(cudaDataType type) {
  if (type == CUDA_R_32F) return Storage::f32;
  require(type == CUDA_R_16F || type == CUDA_R_16BF, "a matrix type that is not modelled");
  return type == CUDA_R_16F ? Storage::f16 : Storage::bf16;
}

/// op(M), of `rows` by `columns`, where M is stored column by column.
class Matrix {
 public:
  Matrix(const char* name, const void* data, cudaDataType type, cublasOperation_t operation,
         int rows, int columns, int leading)
      : storage_(storage_of(type)),
        row_step_(operation == CUBLAS_OP_N ? 1 : leading),
        column_step_(operation == CUBLAS_OP_N ? leading : 1),
        count_(index(rows - 1, columns - 1) + 1),
        range_{name, data, count_ * size_of(storage_)} {
    require(rows > 0 && columns > 0, "an empty matrix");
    require(leading >= (operation == CUBLAS_OP_N ? rows : columns),
            "a leading dimension that is shorter than a stored column");
    require_on_device(range_, 16);
  }

  std::size_t index(std::size_t row, std::size_t column) const {
    return row * row_step_ + column * column_step_;
  }
  Storage storage() const { return storage_; }
  const Range& range() const { return range_; }
  std::vector<double> read(Narrowing narrowing) const {
    return read_factors(range_.start, count_, storage_, narrowing);
  }

 private:
  Storage storage_;
  std::size_t row_step_, column_step_, count_;
  Range range_;
};

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  forbid_during_capture("creating a cuBLAS handle");
  *handle = new cublasContext{current_card()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  synchronize_device("destroying a cuBLAS handle");
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {handle->card, stream};  // Without the workspace, as in cuBLAS.
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  require_on_device({"cuBLAS's workspace", workspace, bytes}, 256);
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t mode) {
  require(mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
          "a cuBLAS math mode that is not modelled");
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "a simulated error"; }

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_operation,
                            cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                            const void* a_data, cudaDataType a_type, int a_leading,
                            const void* b_data, cudaDataType b_type, int b_leading,
                            const void* beta, void* c_data, cudaDataType c_type, int c_leading,
                            cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  require_current(handle->card, "a cuBLAS handle");
  require_usable(handle->stream);
  require(handle->workspace || !is_capturing(handle->stream),
          "a captured product without a workspace, for which cuBLAS would allocate");
  require(a_type == b_type && (c_type == a_type || c_type == CUDA_R_32F), "mixed matrix types");
  const bool allows_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  require(compute == CUBLAS_COMPUTE_32F || (allows_tf32 && a_type == CUDA_R_32F),
          "a compute type that does not fit the matrices, or is not modelled");
  const bool is_ampere = capability_of(handle->card) >= 80;
  if (a_type == CUDA_R_16BF && !is_ampere) return CUBLAS_STATUS_NOT_SUPPORTED;

  const Matrix a("matrix A", a_data, a_type, a_operation, m, k, a_leading);
  const Matrix b("matrix B", b_data, b_type, b_operation, k, n, b_leading);
  const Matrix c("matrix C", c_data, c_type, CUBLAS_OP_N, m, n, c_leading);
  require_apart(c.range(), {a.range(), b.range()});
  const Narrowing narrowing = allows_tf32 && is_ampere ? Narrowing::to_tf32 : Narrowing::none;
  enqueue_arithmetic(handle->stream, [=, context = *handle, blend = Blend(alpha, beta)] {
    if (context.workspace) {
      std::memset(context.workspace, kNanByte,
                  std::min<std::size_t>(context.workspace_bytes, 4096));
    }
    const std::vector<double> left = a.read(narrowing);
    const std::vector<double> right = b.read(narrowing);
    for (int column = 0; column < n; ++column) {
      for (int row = 0; row < m; ++row) {
        double sum = 0;
        for (int i = 0; i < k; ++i) sum += left[a.index(row, i)] * right[b.index(i, column)];
        blend.write(c_data, c.index(row, column), c.storage(), sum);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
