#!/usr/bin/env bash
# Compiles and links the CUDA module, with warnings as errors, against the oldest and the newest
# libraries that it supports. It takes them from conda-forge, and needs no GPU.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
source "$launch_folder/lib/conda.sh"

"$launch_folder/setup.sh"
use_build_environment

# check CUDA CUDNN OLDEST_CAPABILITY
check() {
  local toolkit=$download_folder/check-cuda$1 build=$scratch/cuda$1
  ensure_conda_environment "$toolkit" \
    "cuda-version=$1" "cudnn=$2" cuda-nvcc cuda-cudart-dev cuda-nvrtc-dev libcublas-dev nccl

  # Only NVIDIA's files come from that environment. The compiler and the rest are the usual ones.
  local host_compiler
  host_compiler=$(command -v "${CXX:-g++}")
  CUDAHOSTCXX=$host_compiler cmake -S "$project_folder" -B "$build" -G Ninja \
    -DTRAINER_CUDA=ON -DTRAINER_WERROR=ON -DTRAINER_TESTS=OFF \
    "-DCUDAToolkit_ROOT=$toolkit" "-DCMAKE_CUDA_COMPILER=$toolkit/bin/nvcc" \
    -D{cudnn,nccl,nvrtc}"_INCLUDE_DIR=$toolkit/include" \
    "-Dnvrtc_LIBRARY=$toolkit/lib/libnvrtc.so" \
    "-Dcudnn_LIBRARY=$toolkit/lib/libcudnn.so" "-Dnccl_LIBRARY=$toolkit/lib/libnccl.so" |
    tee "$scratch/output"
  expect_in "$(<"$scratch/output")" "with CUDA $1"
  expect_in "$(<"$scratch/output")" "for $3-real"
  cmake --build "$build" --target trainer_cuda --parallel "$(nproc)"

  local needed
  needed=$(readelf --dynamic "$build/libtrainer_cuda.so")
  expect_in "$needed" "libcudart.so.${1%.*}"
  expect_in "$needed" "libcudnn.so.${2%.*}"
  say "The module builds for CUDA $1 and cuDNN $2, from sm_$3 on."
}

check 12.6 9.8 60
check 13.0 9 75
