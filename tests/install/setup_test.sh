#!/usr/bin/env bash
# launch/setup.sh chooses the right way and the right CUDA. Every installer here is a mock.
# shellcheck disable=SC2016  # The mocks expand their own variables.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

# A copy, so that the real build/environment.sh stays as it is.
cp -r "$launch_folder" "$scratch/launch"
unset TRAINER_SETUP TRAINER_CUDA_VERSION CUDAToolkit_ROOT
export TRAINER_DOWNLOADS=$scratch/downloads CALLS=$scratch/calls
mkdir -p "$TRAINER_DOWNLOADS/fashion-mnist"
touch "$TRAINER_DOWNLOADS/fashion-mnist/t10k-labels-idx1-ubyte.gz"

mock apt-get 'echo "apt-get $*" >>"$CALLS"'
mock apt-cache 'echo "  Candidate: 1.0"'
mock add-apt-repository ''
mock dpkg-query 'echo installed'
mock sudo '[[ $1 == --* ]] || "$@"'
mock micromamba 'echo "micromamba $*" >>"$CALLS"; mkdir -p "$4"'

# mock_toolkit CUDA [MINOR_VERSION_OF_CUDNN_9 [MINOR_VERSION_OF_NCCL_2]]
mock_toolkit() {
  mock nvcc "echo 'Cuda compilation tools, release $1, V$1.0'"
  mkdir -p "$scratch/include"
  touch "$scratch/include"/{nvrtc,cublasLt}.h
  printf '#define NCCL_MAJOR 2\n#define NCCL_MINOR %s\n' "${3:-28}" >"$scratch/include/nccl.h"
  printf '#define CUDNN_MAJOR 9\n#define CUDNN_MINOR %s\n' "${2:-19}" \
    >"$scratch/include/cudnn_version.h"
}

# Prints the installers' calls.
set_up() {
  : >"$CALLS"
  "$scratch/launch/setup.sh" 2>"$scratch/messages" || fail "it failed:" "$(<"$scratch/messages")"
  cat "$CALLS"
}

set_up_afresh() { rm -rf "$TRAINER_DOWNLOADS"/{cpu,cuda12,cuda13} && set_up; }

expect_no_calls() {
  local calls
  calls=$(set_up)
  [[ -z $calls ]] || fail "nothing should have been installed:" "$calls"
}

# expect_cuda VERSION DRIVER CAPABILITY...
expect_cuda() {
  mock_cards "${@:2}"
  expect_in "$(set_up_afresh)" "cuda-version=$1"
}

say "Nothing is missing."
mock_no_driver
expect_no_calls

say "The cards and the driver choose the CUDA."
mock_toolkit 11.8
expect_cuda 13 580.65.06 9.0
expect_cuda 13 590.44 7.5 12.0
expect_cuda 13 580.65.06 3.5 8.6
expect_cuda 12 550.54.14 9.0
expect_cuda 12 580.65.06 7.0
expect_cuda 12 580.65.06 8.6 6.1
expect_in "$(<"$CALLS")" "cudnn=9.10"
expect_in "$(<"$scratch/build/environment.sh")" "$TRAINER_DOWNLOADS/cuda12/bin"
expect_no_calls

say "No CUDA serves an old driver or an old card."
rm -r "$TRAINER_DOWNLOADS/cuda12"
mock_cards 470.256.02 8.6
expect_no_calls
expect_in "$(<"$scratch/messages")" "too old"
mock_cards 550.54.14 5.2
expect_no_calls

say "An installed toolkit is used, unless it is too new for the cards."
mock_toolkit 13.0
mock_cards 580.65.06 8.6
expect_no_calls
expect_cuda 12 580.65.06 6.1
mock_toolkit 12.9 11
expect_cuda 12 580.65.06 6.1
rm -r "$TRAINER_DOWNLOADS/cuda12"
mock_toolkit 12.9 10
expect_no_calls

say "A cuDNN before 9.8 is not used."
mock_toolkit 12.9 7
expect_cuda 12 550.54.14 9.0
rm -r "$TRAINER_DOWNLOADS/cuda12"

say "Nor is a toolkit that is too old for the cards, or lacks a library."
mock_toolkit 12.6
mock_cards 570.86.15 9.0
expect_no_calls
expect_cuda 12 570.86.15 9.0 12.0
mock_toolkit 12.8 19 25
expect_cuda 12 570.86.15 12.0
rm -r "$TRAINER_DOWNLOADS/cuda12"
mock_toolkit 12.8
expect_no_calls
if [[ ! -e /usr/include/nvrtc.h && ! -e /usr/local/include/nvrtc.h ]]; then
  rm "$scratch/include/nvrtc.h"
  CMAKE_PREFIX_PATH='' expect_cuda 12 570.86.15 12.0
fi

say "The quick start and the tests build for the cards that are there."
source "$launch_folder/lib/nvidia.sh"
mock_cards 580.65.06 12.0 8.6 3.5 8.6
expect_in "<$(cards_to_build_for)>" "<86;120>"
mock_no_driver
expect_in "<$(cards_to_build_for)>" "<90>"
expect_in "<$(TRAINER_CUDA_VERSION=12 cards_to_build_for)>" "<>"

say "A login node is told what the other nodes need."
mock_no_driver
expect_in "$(TRAINER_SETUP=conda TRAINER_CUDA_VERSION=13 set_up_afresh)" "cuda-version=13"

say "apt installs only what is missing."
mock dpkg-query '[[ $3 == libdnnl-dev ]] || echo installed'
calls=$(set_up_afresh)
expect_in "$calls" "install --no-install-recommends libdnnl-dev"
expect_not_in "$calls" cmake

say "Where apt lacks a package, conda-forge takes over."
mock apt-cache 'echo "  Candidate: (none)"'
calls=$(set_up_afresh)
expect_in "$calls" "--override-channels --channel conda-forge"
expect_not_in "$calls" cuda
