#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. Arguments go to ctest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
source "$launch_folder/lib/apt.sh"
source "$launch_folder/lib/nvidia.sh"

"$launch_folder/build.sh" -DTRAINER_TESTS=ON -DTRAINER_WERROR=ON -DTRAINER_CARDS="$(cards_to_build_for)"
# The SLURM tests need root. Under systemd the package would start its daemons, and a cluster has a
# SLURM of its own, so neither gets it unasked.
if ((EUID == 0)) && [[ ! -d /run/systemd/system ]] && ! has_command sbatch; then
  install_packages slurm-wlm || true
fi
use_build_environment
exec ctest --test-dir "$build_folder" --output-on-failure --no-tests=error --parallel 2 "$@"
