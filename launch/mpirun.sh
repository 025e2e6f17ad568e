#!/usr/bin/env bash
# Runs trainer on this machine, with one rank for each visible GPU. Arguments go to trainer:
#
#   launch/mpirun.sh job.yaml --epochs 20
#
# TRAINER_CPU_RANKS  ranks where no GPU is used (default: 1, with a thread for each core)
# TRAINER_MAX_RANKS  use no more GPUs than this
# TRAINER_PROGRAM    the program (default: the one built or installed with this script)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
source "$launch_folder/lib/nvidia.sh"

has_cuda_module() {
  local folder
  folder=$(dirname "$(realpath "$1")")
  [[ -e $folder/libtrainer_cuda.so || -e $folder/../lib/trainer/libtrainer_cuda.so ]]
}

program=$(find_program)
# With --gpus, the program starts its own ranks.
[[ ! " $* " =~ \ --gpus[\ =] ]] || exec "$program" "$@"
# The mpirun must be that of the MPI which the program was built with.
[[ ! $program -ef $build_folder/trainer ]] || use_build_environment
mpirun=$(find_mpirun "$program")

ranks=0
if has_cuda_module "$program" && [[ ! " $* " =~ \ --device[\ =]cpu\  ]]; then
  ranks=$(visible_gpu_count)
fi
((ranks <= ${TRAINER_MAX_RANKS:-ranks})) || ranks=$TRAINER_MAX_RANKS
((ranks > 0)) || ranks=${TRAINER_CPU_RANKS:-1}

# By default Open MPI pins each of two ranks to one core, with all of its threads. Unbound, the
# ranks divide the cores among themselves.
options=(-np "$ranks" --bind-to none --oversubscribe)
((EUID != 0)) || options+=(--allow-run-as-root)
exec "$mpirun" "${options[@]}" "$program" "$@"
