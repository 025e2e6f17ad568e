#!/usr/bin/env bash
# no_toolkit_test.sh CMAKE GENERATOR COMPILER: without a CUDA toolkit, configuring says so.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

configure=("$1" -S "$project_folder" -B "$scratch" -G "$2" "-DCMAKE_CXX_COMPILER=$3"
  -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)

output=$("${configure[@]}" 2>&1) || fail "configuring failed:" "$output"
expect_in "$output" "Building WITHOUT the CUDA back end, for CPUs only: no CUDA toolkit"

output=$("${configure[@]}" -DTRAINER_CUDA=ON 2>&1) && fail "TRAINER_CUDA=ON was ignored."
expect_in "$output" "TRAINER_CUDA is ON, but no CUDA toolkit"
