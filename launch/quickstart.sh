#!/usr/bin/env bash
# Installs what is missing, builds build/trainer, and trains Fashion-MNIST on up to four ranks.
# Arguments go to trainer.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
source "$launch_folder/lib/nvidia.sh"

"$launch_folder/build.sh" -DTRAINER_TESTS=OFF -DTRAINER_WERROR=OFF -DTRAINER_CARDS="$(cards_to_build_for)"
use_build_environment

job=("$project_folder/examples/fashion-mnist/job.yaml")
if [[ ${TRAINER_FASHION_MNIST:-$debian_fashion_mnist} != "$debian_fashion_mnist" ]]; then
  job+=(--data "$TRAINER_FASHION_MNIST" --validation "$TRAINER_FASHION_MNIST")
fi

export TRAINER_PROGRAM=$build_folder/trainer TRAINER_CPU_RANKS=4 TRAINER_MAX_RANKS=4
exec "$launch_folder/mpirun.sh" "${job[@]}" "$@"
