// cuBLASLt's products, in strided batches, with an addend, a bias and a ReLU.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/memory.h"
#include "simulated_gpu/numbers.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/streams.h"

using namespace simulated_gpu;

struct cublasLtContext {  // NOLINT(readability-identifier-naming)
  int card;
};

namespace {

/// Stored column by column.
struct MatrixLayout : cublasLtMatrixLayoutOpaque_t {
  Storage storage;
  std::size_t rows, columns, leading;
  std::int32_t batches = 1;
  std::int64_t batch_stride = 0;
};

struct Product : cublasLtMatmulDescOpaque_t {
  cublasComputeType_t compute;
  cublasOperation_t a_operation = CUBLAS_OP_N, b_operation = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;

  bool has(cublasLtEpilogue_t part) const { return (epilogue & part) != 0; }
};

/// What the heuristics were allowed, an algorithm uses to the full. These are cuBLASLt's defaults.
struct Allowance {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};
struct Preference : cublasLtMatmulPreferenceOpaque_t, Allowance {};

template <class Value>
void take_attribute(Value& value, const void* from, std::size_t bytes) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer is a value too.
  require(bytes == sizeof value, "a cuBLAS attribute of the wrong size");
  std::memcpy(&value, from, bytes);
}

/// op(M), as a product sees it.
class Matrix {
 public:
  Matrix(const char* name, const void* data, cublasLtMatrixLayout_t layout,
         cublasOperation_t operation = CUBLAS_OP_N)
      : layout_(*static_cast<MatrixLayout*>(layout)),
        is_transposed_(operation != CUBLAS_OP_N),
        count_((batches() - 1) * layout_.batch_stride + (layout_.columns - 1) * layout_.leading +
               layout_.rows),
        range_{name, data, count_ * size_of(layout_.storage)} {}

  std::size_t rows() const { return is_transposed_ ? layout_.columns : layout_.rows; }
  std::size_t columns() const { return is_transposed_ ? layout_.rows : layout_.columns; }
  std::size_t batches() const { return layout_.batches; }
  bool has_overlaps() const {
    return batches() > 1 &&
           static_cast<std::size_t>(layout_.batch_stride) < layout_.columns * layout_.leading;
  }
  std::size_t index(std::size_t batch, std::size_t row, std::size_t column) const {
    return batch * layout_.batch_stride +
           (is_transposed_ ? row * layout_.leading + column : column * layout_.leading + row);
  }
  Storage storage() const { return layout_.storage; }
  const Range& range() const { return range_; }
  std::vector<double> read(Narrowing narrowing) const {
    return read_factors(range_.start, count_, storage(), narrowing);
  }

 private:
  MatrixLayout layout_;
  bool is_transposed_;
  std::size_t count_;
  Range range_;
};

/// d = epilogue(alpha a b + beta c)
struct ProductCall {
  Product product;
  Matrix a, b, c, d;

  /// Refuses matrices that do not fit each other.
  bool is_supported(cublasLtHandle_t handle) const {
    require_current(handle->card, "a cuBLAS handle");
    require(a.columns() == b.rows() && a.rows() == d.rows() && b.columns() == d.columns() &&
                c.rows() == d.rows() && c.columns() == d.columns(),
            "matrices whose sizes do not fit");
    require(a.batches() == d.batches() && b.batches() == d.batches() && c.batches() == d.batches(),
            "matrices whose batch counts differ");
    require(!d.has_overlaps(), "results of a batch that overlap");
    require(a.storage() == b.storage() && c.storage() == d.storage() &&
                (d.storage() == a.storage() || d.storage() == Storage::f32),
            "mixed matrix types");
    require(product.compute == CUBLAS_COMPUTE_32F ||
                (product.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.storage() == Storage::f32),
            "a compute type that does not fit the matrices, or is not modelled");
    return a.storage() != Storage::bf16 || capability_of(handle->card) >= 80;
  }

  void execute(float alpha, float beta, Narrowing narrowing) const {
    const std::vector<double> left = a.read(narrowing);
    const std::vector<double> right = b.read(narrowing);
    const std::vector<double> addend = beta != 0 ? c.read(Narrowing::none) : std::vector<double>{};
    const bool has_bias = product.has(CUBLASLT_EPILOGUE_BIAS);
    const std::vector<double> bias =
        read_factors(product.bias, has_bias ? d.rows() : 0, d.storage(), Narrowing::none);
    const bool is_wrong = settings().faults.wrong_epilogues &&
                          (beta != 0 || product.epilogue != CUBLASLT_EPILOGUE_DEFAULT);
    for (std::size_t line = 0; line < d.batches() * d.columns(); ++line) {
      const std::size_t batch = line / d.columns(), column = line % d.columns();
      for (std::size_t row = 0; row < d.rows(); ++row) {
        double sum = 0;
        for (std::size_t i = 0; i < a.columns(); ++i) {
          sum += left[a.index(batch, row, i)] * right[b.index(batch, i, column)];
        }
        float value = alpha * static_cast<float>(sum);
        if (beta != 0) value += beta * static_cast<float>(addend[c.index(batch, row, column)]);
        if (has_bias) value += static_cast<float>(bias[row]);
        if (product.has(CUBLASLT_EPILOGUE_RELU)) value = std::fmax(value, 0.0F);
        write_result(const_cast<void*>(d.range().start), d.index(batch, row, column), d.storage(),
                     is_wrong ? value + 1 : value);
      }
    }
  }
};

}  // namespace

std::size_t cublasLtGetVersion() { return CUBLAS_VER_MAJOR * 10000 + CUBLAS_VER_MINOR * 100; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  forbid_during_capture("creating a cuBLAS handle");
  *handle = new cublasLtContext{current_card()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  synchronize_device("destroying a cuBLAS handle");
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "a simulated error"; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  require(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF,
          "a matrix type that is not modelled");
  require(rows > 0 && columns > 0, "an empty matrix");
  require(leading >= static_cast<std::int64_t>(rows),
          "a leading dimension that is shorter than a stored column");
  const Storage narrow = type == CUDA_R_16F ? Storage::f16 : Storage::bf16;
  *layout = new MatrixLayout{{},
                             type == CUDA_R_32F ? Storage::f32 : narrow,
                             rows,
                             columns,
                             static_cast<std::size_t>(leading)};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, std::size_t bytes) {
  MatrixLayout& layout = *static_cast<MatrixLayout*>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) {
    take_attribute(layout.batches, value, bytes);
  } else {
    require(name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
            "an attribute of a matrix that is not modelled");
    take_attribute(layout.batch_stride, value, bytes);
  }
  require(layout.batches > 0 && layout.batch_stride >= 0, "an empty batch, or a negative stride");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete static_cast<MatrixLayout*>(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType_t scale_type) {
  require(scale_type == CUDA_R_32F, "a type of alpha and beta that is not modelled");
  *product = new Product{{}, compute};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
  delete static_cast<Product*>(product);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, std::size_t bytes) {
  Product& product = *static_cast<Product*>(handle);
  switch (name) {
    case CUBLASLT_MATMUL_DESC_TRANSA: take_attribute(product.a_operation, value, bytes); break;
    case CUBLASLT_MATMUL_DESC_TRANSB: take_attribute(product.b_operation, value, bytes); break;
    case CUBLASLT_MATMUL_DESC_EPILOGUE: take_attribute(product.epilogue, value, bytes); break;
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: take_attribute(product.bias, value, bytes); break;
    default: refuse("an attribute of a product that is not modelled");
  }
  require(product.epilogue <= CUBLASLT_EPILOGUE_RELU_BIAS, "an epilogue that is not modelled");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = new Preference{};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  delete static_cast<Preference*>(preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, std::size_t bytes) {
  Allowance& allowance = *static_cast<Preference*>(handle);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    take_attribute(allowance.workspace_bytes, value, bytes);
  } else if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    take_attribute(allowance.reductions, value, bytes);
  } else {
    const int matrix = name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    require(matrix >= 0 && matrix < 4, "a preference that is not modelled");
    take_attribute(allowance.alignments[matrix], value, bytes);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t described,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*room*/,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  const Product& product = *static_cast<Product*>(described);
  const ProductCall call{product,
                         {"", nullptr, a, product.a_operation},
                         {"", nullptr, b, product.b_operation},
                         {"", nullptr, c},
                         {"", nullptr, d}};
  if (!call.is_supported(handle)) return CUBLAS_STATUS_NOT_SUPPORTED;
  const Allowance allowance = *static_cast<Preference*>(preference);
  results[0] = {.workspaceSize = allowance.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
  std::memcpy(&results[0].algo, &allowance, sizeof allowance);
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t described,
                              const void* alpha, const void* a_data, cublasLtMatrixLayout_t a,
                              const void* b_data, cublasLtMatrixLayout_t b, const void* beta,
                              const void* c_data, cublasLtMatrixLayout_t c, void* d_data,
                              cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t* algorithm,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  const Product& product = *static_cast<Product*>(described);
  const ProductCall call{product,
                         {"matrix A", a_data, a, product.a_operation},
                         {"matrix B", b_data, b, product.b_operation},
                         {"matrix C", c_data, c},
                         {"matrix D", d_data, d}};
  if (!call.is_supported(handle)) return CUBLAS_STATUS_NOT_SUPPORTED;
  require(algorithm != nullptr, "a product without an algorithm, which would be chosen each time");
  Allowance allowance;
  std::memcpy(static_cast<void*>(&allowance), algorithm, sizeof allowance);
  require((allowance.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
          "an algorithm that may add in the result's type");
  require(workspace_bytes >= allowance.workspace_bytes,
          "a workspace that is too small for the algorithm");

  const Range scratch{"cuBLAS's workspace", workspace, workspace_bytes};
  require_on_device(scratch, 256);
  std::size_t next = 0;
  for (const Matrix* matrix : {&call.a, &call.b, &call.c, &call.d}) {
    require_on_device(matrix->range(), allowance.alignments.at(next++));
    require_apart(scratch, {matrix->range()});
  }
  require_apart(call.d.range(), {call.a.range(), call.b.range()});
  if (c_data != d_data) require_apart(call.d.range(), {call.c.range()});
  if (product.has(CUBLASLT_EPILOGUE_BIAS)) {
    const Range bias{"a product's bias", product.bias, call.d.rows() * size_of(call.d.storage())};
    require_on_device(bias, 16);
    require_apart(call.d.range(), {bias});
    require_apart(scratch, {bias});
  }
  const bool rounds =
      product.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && capability_of(handle->card) >= 80;
  // The scalars are on the host, and are read at once.
  enqueue_arithmetic(stream, [=, weight = *static_cast<const float*>(alpha),
                              addend_weight = *static_cast<const float*>(beta)] {
    std::memset(workspace, kNanByte, std::min<std::size_t>(workspace_bytes, 4096));
    call.execute(weight, addend_weight, rounds ? Narrowing::to_tf32 : Narrowing::none);
  });
  return CUBLAS_STATUS_SUCCESS;
}
