#!/usr/bin/env bash
# Installs what is missing, and builds build/trainer. Arguments go to cmake's configure step.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

"$launch_folder/setup.sh"
use_build_environment

# Unlike -G, the variable gives way to a build folder that was made with another generator.
CMAKE_GENERATOR=Ninja cmake -S "$project_folder" -B "$build_folder" -DTRAINER_CARDS= \
  ${TRAINER_CUDA:+"-DTRAINER_CUDA=$TRAINER_CUDA"} "$@"
cmake --build "$build_folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
