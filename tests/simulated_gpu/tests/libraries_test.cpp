// The stand-ins for cuBLASLt and cuDNN, against sums that were worked out by hand.

#include <set>

#include "device/cuda/cudnn_convolution.h"
#include "simulated_gpu/tests/card_test.h"

namespace simulated_gpu {
namespace {

using trainer::CudnnArray;
using trainer::CudnnConvolution;
using trainer::make_owned;
using trainer::Owned;

/// TF32 rounds it to 1.
constexpr float kJustAboveOne = 1 + 0x1p-12F;

/// D (2 x 1) = op(A) (2 x 2) B (2 x 1)
class SimulatedCublas : public CardTest {
 public:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  void multiply(const float* a, const float* b, float* d, const float* addend = nullptr) const {
    const auto product = make_owned<Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>>(
        "", cublasLtMatmulDescCreate, compute, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(product.get(), CUBLASLT_MATMUL_DESC_TRANSA, &operation, 4);
    cublasLtMatmulDescSetAttribute(product.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4);
    cublasLtMatmulDescSetAttribute(product.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8);
    const auto wishes =
        make_owned<Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>>(
            "", cublasLtMatmulPreferenceCreate);
    cublasLtMatmulPreferenceSetAttribute(wishes.get(), CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                         &reductions, 4);
    const auto square =
        make_owned<Layout>("", cublasLtMatrixLayoutCreate, CUDA_R_32F, 2, 2, leading);
    const auto thin = make_owned<Layout>("", cublasLtMatrixLayoutCreate, CUDA_R_32F, 2, 1, 2);
    cublasLtMatmulHeuristicResult_t choice{};
    int count = 0;
    cublasLtMatmulAlgoGetHeuristic(handle.get(), product.get(), square.get(), thin.get(),
                                   thin.get(), thin.get(), wishes.get(), 1, &choice, &count);
    const float beta = addend ? 1 : 0;
    cublasLtMatmul(handle.get(), product.get(), &alpha, a, square.get(), b, thin.get(), &beta,
                   addend ? addend : d, thin.get(), d, thin.get(), &choice.algo, workspace, 256,
                   stream);
  }

  Owned<cublasLtHandle_t, cublasLtDestroy> handle =
      make_owned<decltype(handle)>("", cublasLtCreate);
  float alpha = 1;
  int leading = 2;
  cublasOperation_t operation = CUBLAS_OP_N;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  const float* bias = nullptr;
  float* workspace = on_device(64);
  float* matrix = on_device({1, 2, 3, 4});
  float* column = on_device({10, 1});
  float* result = on_device(2);
};

TEST_F(SimulatedCublas, IsColumnMajor) {
  multiply(matrix, column, result);
  EXPECT_EQ(read(result, 2), (Floats{13, 24}));
  operation = CUBLAS_OP_T;
  multiply(matrix, column, result);
  EXPECT_EQ(read(result, 2), (Floats{12, 34}));
}

TEST_F(SimulatedCublas, AddsCAndABiasForEachRowBeforeTheRelu) {
  epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
  bias = on_device({100, -30});
  multiply(matrix, column, result, on_device({-20, 5}));
  EXPECT_EQ(read(result, 2), (Floats{93, 0}));
}

TEST_F(SimulatedCublas, RoundsToTf32OnlyWhenAsked) {
  const float* fine = on_device({kJustAboveOne, 0});
  multiply(matrix, fine, result);
  EXPECT_EQ(read(result, 1), Floats{kJustAboveOne});
  compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  multiply(matrix, fine, result);
  EXPECT_EQ(read(result, 1), Floats{1});
}

TEST_F(SimulatedCublas, RefusesBadOperands) {
  const Floats on_host(4);
  EXPECT_REFUSED(multiply(on_host.data(), column, result), "A, which is not device");
  EXPECT_REFUSED(multiply(column, column, result), "A, whose 16 bytes run past");
  EXPECT_REFUSED(multiply(matrix, workspace + 4, result), "B, which is not aligned to 256");
  EXPECT_REFUSED(multiply(matrix, column, column), "D, which overlaps matrix B");
  EXPECT_REFUSED((leading = 1, multiply(matrix, column, result)), "a leading dimension");
  EXPECT_REFUSED((reductions = CUBLASLT_REDUCTION_SCHEME_MASK, multiply(matrix, column, result)),
                 "may add in the result's type");
  EXPECT_REFUSED((epilogue = CUBLASLT_EPILOGUE_BIAS, multiply(matrix, column, result)),
                 "bias, which is not device");
  select(1);
  EXPECT_REFUSED(multiply(matrix, column, result), "handle of card 0 while card 1");
}

TEST_F(SimulatedCublas, ACaptureFreezesScalars) {
  begin_capture();
  multiply(matrix, column, result);
  cudaGraphExec_t graph = end_capture();
  alpha = 2;
  cudaGraphLaunch(graph, stream);
  EXPECT_EQ(read(result, 2), (Floats{13, 24}));
  cudaGraphExecDestroy(graph);
}

/// One filter of 1 x 2 over a row of three pixels with two channels, channels last.
class SimulatedCudnn : public CardTest {
 public:
  SimulatedCudnn() { cudnnSetStream(handle.get(), stream); }

  static CudnnArray array(trainer::Shape sizes, bool channels_last = true) {
    return CudnnArray::dense(trainer::DataType::f32, std::move(sizes), channels_last);
  }

  CudnnConvolution graph() const {
    return {card, trainer::Convolution::Pass::forward, window, epilogue, arrays};
  }
  /// With an engine that is counted from the end of the list: 0 is the soundest.
  void convolve(const float* input, std::size_t from_last = 0) const {
    CudnnConvolution convolution = graph();
    const auto engines = convolution.list_engines(CUDNN_HEUR_MODE_A);
    ASSERT_TRUE(convolution.adopt({engines.at(engines.size() - 1 - from_last)}, SIZE_MAX, 1));
    convolution.run({const_cast<float*>(input), filter, output, addend, bias, mask}, workspace);
  }

  Owned<cudnnHandle_t, cudnnDestroy> handle = make_owned<decltype(handle)>("", cudnnCreate);
  trainer::CudnnCard card{"", 0, handle.get(), stream};
  trainer::Window window{{}, {.input = 3, .size = 2}};
  trainer::Epilogue epilogue;
  CudnnConvolution::Arrays arrays{array({1, 2, 1, 3}), array({1, 2, 1, 2}), array({1, 1, 1, 2})};
  float* workspace = on_device(256);
  float* pixels = on_device({1, 2, 3, 4, 5, 6});
  float* filter = on_device({1000, 100, 10, 1});
  float* output = on_device(3);
  float* addend = on_device({-2000, 0});
  float* bias = on_device(Floats{4});
  float* mask = on_device({0.5F, 0});
};

TEST_F(SimulatedCudnn, FollowsTheStrides) {
  convolve(pixels);
  EXPECT_EQ(read(output, 2), (Floats{1234, 3456}));
  arrays.x = array(arrays.x.sizes, false);
  EXPECT_REFUSED(convolve(pixels), "not packed in one format");
  arrays.w = array(arrays.w.sizes, false);
  convolve(pixels);
  EXPECT_EQ(read(output, 2), (Floats{1245, 2356}));
}

TEST_F(SimulatedCudnn, PadsUnevenly) {
  window[1].pad_after = 1;
  arrays.y = array({1, 1, 1, 3});
  convolve(pixels);
  EXPECT_EQ(read(output, 3), (Floats{1234, 3456, 5600}));
}

TEST_F(SimulatedCudnn, AppliesEpilogues) {
  epilogue = {.has_addend = true, .has_bias = true, .has_relu = true};
  convolve(pixels);
  EXPECT_EQ(read(output, 2), (Floats{0, 3460}));
  epilogue = {.has_addend = true, .has_mask = true};
  convolve(pixels);
  EXPECT_EQ(read(output, 2), (Floats{-766, 0}));
}

TEST_F(SimulatedCudnn, TensorCoresRoundToTf32) {
  const float* fine = on_device({0, 0, 0, kJustAboveOne, 0, 0});
  convolve(fine);
  EXPECT_EQ(read(output, 1), Floats{kJustAboveOne});
  convolve(fine, 1);
  EXPECT_EQ(read(output, 1), Floats{1});
}

TEST_F(SimulatedCudnn, RefusesBadOperands) {
  EXPECT_REFUSED(convolve(Floats(6).data()), "x, which is not device memory");
  EXPECT_REFUSED(convolve(on_device(5)), "x, whose 24 bytes run past");
  EXPECT_REFUSED(convolve(on_device(7) + 1), "x, which is not aligned to 16");
  EXPECT_REFUSED(convolve(workspace), "workspace, which overlaps");
  EXPECT_REFUSED((workspace = on_device(250), convolve(pixels)), "workspace, whose 1004 bytes");
  EXPECT_REFUSED((epilogue.has_mask = true, mask = output, convolve(pixels)),
                 "y, which overlaps a pointwise operand");
  EXPECT_REFUSED((select(1), convolve(pixels)), "handle of card 0 while card 1");
  arrays.y = array({1, 1, 1, 1});
  EXPECT_REFUSED(convolve(pixels), "what the real cuDNN does");
}

TEST_F(SimulatedCudnn, ListsTrapsBeforeTheSoundEngines) {
  CudnnConvolution convolution = graph();
  const auto engines = convolution.list_engines(CUDNN_HEUR_MODE_A);
  ASSERT_EQ(engines.size(), 8);
  // One does not build, one wants a terabyte, and one declines to run.
  EXPECT_FALSE(convolution.adopt({engines.begin(), engines.begin() + 3}, 1U << 30U, 1));
  EXPECT_TRUE(engines[3].notes[CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS]);
  EXPECT_TRUE(engines[4].notes[CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION]);
  EXPECT_TRUE(engines[5].notes[CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC]);
  std::set<Floats> outputs;
  for (int run = 0; run < 16; ++run) {
    convolve(pixels, 2);
    outputs.insert(read(output, 2));
  }
  EXPECT_GT(outputs.size(), 1);
}

}  // namespace
}  // namespace simulated_gpu
