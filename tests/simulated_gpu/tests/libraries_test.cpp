// The stand-ins for cuBLAS and cuDNN, against sums that were worked out by hand.

#include <array>
#include <set>

#include "simulated_gpu/tests/card_test.h"

namespace simulated_gpu {
namespace {

using trainer::make_owned;
using trainer::Owned;

constexpr float kOne = 1;
constexpr float kZero = 0;
/// TF32 rounds it to 1.
constexpr float kJustAboveOne = 1 + 0x1p-12F;

class SimulatedCublas : public CardTest {
 public:
  SimulatedCublas() { cublasSetStream(handle.get(), stream); }

  /// C (2 x 1) = op(A) (2 x 2) B (2 x 1)
  void multiply(cublasOperation_t operation, const float* a, const float* b, float* c,
                int a_leading = 2) const {
    cublasGemmEx(handle.get(), operation, CUBLAS_OP_N, 2, 1, 2, &alpha, a, CUDA_R_32F, a_leading, b,
                 CUDA_R_32F, 2, &kZero, c, CUDA_R_32F, 2, compute, CUBLAS_GEMM_DEFAULT);
  }

  Owned<cublasHandle_t, cublasDestroy> handle = make_owned<decltype(handle)>("", cublasCreate);
  float alpha = 1;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  float* matrix = on_device({1, 2, 3, 4});
  float* column = on_device({10, 1});
  float* result = on_device(2);
};

TEST_F(SimulatedCublas, IsColumnMajor) {
  multiply(CUBLAS_OP_N, matrix, column, result);
  EXPECT_EQ(read(result, 2), (Floats{13, 24}));
  multiply(CUBLAS_OP_T, matrix, column, result);
  EXPECT_EQ(read(result, 2), (Floats{12, 34}));
}

TEST_F(SimulatedCublas, RoundsToTf32OnlyWhenAsked) {
  const float* fine = on_device({kJustAboveOne, 0});
  multiply(CUBLAS_OP_N, matrix, fine, result);
  EXPECT_EQ(read(result, 1), Floats{kJustAboveOne});
  compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  multiply(CUBLAS_OP_N, matrix, fine, result);
  EXPECT_EQ(read(result, 1), Floats{1});
}

TEST_F(SimulatedCublas, RefusesBadOperands) {
  const Floats on_host(4);
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, on_host.data(), column, result), "A, which is not device");
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, column, column, result), "A, whose 16 bytes run past");
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, matrix, matrix + 1, result), "B, which is not aligned");
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, matrix, column, column), "C, which overlaps matrix B");
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, matrix, column, result, 1), "a leading dimension");
  select(1);
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, matrix, column, result), "handle of card 0 while card 1");
}

TEST_F(SimulatedCublas, ACaptureFreezesScalarsAndNeedsAWorkspace) {
  float* workspace = on_device(64);
  cublasSetWorkspace(handle.get(), workspace, 256);
  begin_capture();
  multiply(CUBLAS_OP_N, matrix, column, result);
  cublasSetStream(handle.get(), stream);
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, matrix, column, result), "without a workspace");
  cudaGraphExec_t graph = end_capture();
  alpha = 2;
  cudaGraphLaunch(graph, stream);
  EXPECT_EQ(read(result, 2), (Floats{13, 24}));
  cudaGraphExecDestroy(graph);
}

/// One filter of 1 x 2 over a row of three pixels with two channels, channels last.
class SimulatedCudnn : public CardTest {
 public:
  using Tensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  SimulatedCudnn() {
    cudnnSetStream(handle.get(), stream);
    cudnnSetTensor4dDescriptor(x.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 1, 2, 1, 3);
    cudnnSetTensor4dDescriptor(y.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 1, 1, 1, 2);
    cudnnSetFilter4dDescriptor(w.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, 1, 2, 1, 2);
    cudnnSetConvolution2dDescriptor(window.get(), 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                    CUDNN_DATA_FLOAT);
    cudnnSetConvolutionMathType(window.get(), CUDNN_FMA_MATH);
    cudnnGetConvolutionForwardWorkspaceSize(handle.get(), x.get(), w.get(), window.get(), y.get(),
                                            algorithm, &workspace_bytes);
    workspace = on_device(workspace_bytes);
  }

  cudnnStatus_t convolve(const float* input) const {
    return cudnnConvolutionForward(handle.get(), &kOne, x.get(), input, w.get(), filter,
                                   window.get(), algorithm, workspace, workspace_bytes, &kZero,
                                   y.get(), output);
  }

  Owned<cudnnHandle_t, cudnnDestroy> handle = make_owned<decltype(handle)>("", cudnnCreate);
  Tensor x = make_owned<Tensor>("", cudnnCreateTensorDescriptor);
  Tensor y = make_owned<Tensor>("", cudnnCreateTensorDescriptor);
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w =
      make_owned<decltype(w)>("", cudnnCreateFilterDescriptor);
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> window =
      make_owned<decltype(window)>("", cudnnCreateConvolutionDescriptor);
  cudnnConvolutionFwdAlgo_t algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  std::size_t workspace_bytes = 0;
  float* workspace = nullptr;
  float* pixels = on_device({1, 2, 3, 4, 5, 6});
  float* filter = on_device({1000, 100, 10, 1});
  float* output = on_device(2);
};

TEST_F(SimulatedCudnn, FollowsTheDescriptorsLayout) {
  convolve(pixels);
  EXPECT_EQ(read(output, 2), (Floats{1234, 3456}));
  cudnnSetTensor4dDescriptor(x.get(), CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 2, 1, 3);
  EXPECT_REFUSED(convolve(pixels), "not packed in the filter's format");
  cudnnSetFilter4dDescriptor(w.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 2, 1, 2);
  convolve(pixels);
  EXPECT_EQ(read(output, 2), (Floats{1245, 2356}));
}

TEST_F(SimulatedCudnn, DefaultMathIsTf32FromAmpereOn) {
  const float* fine = on_device({0, 0, 0, kJustAboveOne, 0, 0});
  const auto result = [&](cudnnMathType_t math, int capability) {
    settings().cards[0].capability = capability;
    cudnnSetConvolutionMathType(window.get(), math);
    convolve(fine);
    return read(output, 1)[0];
  };
  EXPECT_EQ(result(CUDNN_DEFAULT_MATH, 80), 1);
  EXPECT_EQ(result(CUDNN_DEFAULT_MATH, 75), kJustAboveOne);
  EXPECT_EQ(result(CUDNN_FMA_MATH, 80), kJustAboveOne);
}

TEST_F(SimulatedCudnn, RefusesBadOperands) {
  EXPECT_REFUSED(convolve(Floats(6).data()), "x, which is not device memory");
  EXPECT_REFUSED(convolve(on_device(5)), "x, whose 24 bytes run past");
  EXPECT_REFUSED(convolve(on_device(7) + 1), "x, which is not aligned to 16");
  EXPECT_REFUSED(convolve(workspace), "workspace, which overlaps");
  --workspace_bytes;
  EXPECT_REFUSED(convolve(pixels), "a workspace that is too small");
  cudnnSetTensor4dDescriptor(y.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 1, 1, 1, 1);
  EXPECT_REFUSED(convolve(pixels), "a y of the wrong shape");
}

TEST_F(SimulatedCudnn, ListsTrapsBeforeTheSoundAlgorithm) {
  std::array<cudnnConvolutionFwdAlgoPerf_t, 5> results{};
  int count = 0;
  cudnnGetConvolutionForwardAlgorithm_v7(handle.get(), x.get(), w.get(), window.get(), y.get(),
                                         results.size(), &count, results.data());
  ASSERT_EQ(count, 5);
  const auto& [failed, hungry, declines, unrepeatable, sound] = results;
  EXPECT_EQ(sound.algo, algorithm);

  EXPECT_NE(failed.status, CUDNN_STATUS_SUCCESS);
  algorithm = failed.algo;
  EXPECT_REFUSED(convolve(pixels), "listed as failed");

  EXPECT_EQ(hungry.memory, 0);
  algorithm = hungry.algo;
  EXPECT_REFUSED(convolve(pixels), "a workspace that is too small");

  EXPECT_EQ(declines.status, CUDNN_STATUS_SUCCESS);
  algorithm = declines.algo;
  EXPECT_EQ(convolve(pixels), CUDNN_STATUS_NOT_SUPPORTED);

  EXPECT_EQ(unrepeatable.determinism, CUDNN_NON_DETERMINISTIC);
  algorithm = unrepeatable.algo;
  std::set<Floats> outputs;
  for (int run = 0; run < 16; ++run) {
    convolve(pixels);
    outputs.insert(read(output, 2));
  }
  EXPECT_GT(outputs.size(), 1);
}

}  // namespace
}  // namespace simulated_gpu
