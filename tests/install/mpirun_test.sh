#!/usr/bin/env bash
# launch/mpirun.sh starts a rank for each usable GPU, and passes its arguments on unchanged.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

unset CUDA_VISIBLE_DEVICES TRAINER_CPU_RANKS TRAINER_MAX_RANKS
mock mpirun 'printf "[%s]" "$@"'
mock trainer ''
export TRAINER_PROGRAM=$scratch/mocks/trainer

expect_ranks() { expect_in "$("$launch_folder/mpirun.sh" "${@:2}")" "[-np][$1]"; }

mock_cards 580.65.06 8.6 8.6 8.6
expect_ranks 1 # Built without CUDA.
touch "$scratch/mocks/libtrainer_cuda.so"
expect_ranks 3
expect_ranks 1 --device cpu
expect_ranks 1 --device=cpu
TRAINER_MAX_RANKS=2 expect_ranks 2
CUDA_VISIBLE_DEVICES=2,0 expect_ranks 2
CUDA_VISIBLE_DEVICES=GPU-8f6e,GPU-11ab expect_ranks 2
CUDA_VISIBLE_DEVICES=0,1,7,2 expect_ranks 2
CUDA_VISIBLE_DEVICES='' TRAINER_CPU_RANKS=4 expect_ranks 4
CUDA_VISIBLE_DEVICES=-1 TRAINER_CPU_RANKS=4 expect_ranks 4
expect_not_in "$("$launch_folder/mpirun.sh" --gpus 0,)" "[-np]"

mock_no_driver
TRAINER_CPU_RANKS=4 expect_ranks 4

expect_in "$("$launch_folder/mpirun.sh" "my job.yaml" --optimizer '{SGD: {momentum: 0.9}}' '*' '')" \
  "trainer][my job.yaml][--optimizer][{SGD: {momentum: 0.9}}][*][]"
