#!/usr/bin/env bash
# Everything that a first hour on a real card should show, in eight minutes or as many as you give:
#
#   launch/gpu-check.sh OUT [MINUTES] [NETWORK...]
#
# It needs the driver and Python 3.10, and for the comparisons PyTorch with timm. Without a GPU it
# runs on the CPU. See docs/gpu.md.
#
# TRAINER_PROGRAM   the program (default: the one built or bundled with this script)
# TORCH_PYTHON      the Python that has PyTorch (default: python3)
set -euo pipefail
# In the bundle, bin/gpu-check is a link to this script.
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/lib/common.sh"

# Before the build's environment can put another Python first.
python=$(command -v python3) || fail "gpu-check needs python3." "Activate an environment with PyTorch."
TRAINER=$(find_program)
TRAINER=$(cd "$(dirname "$TRAINER")" && pwd)/${TRAINER##*/}
[[ ! $TRAINER -ef $build_folder/trainer ]] || use_build_environment
export TRAINER

benchmarks=$project_folder/tests/benchmarks
[[ -d $benchmarks ]] || benchmarks=$project_folder/benchmarks
exec "$python" -B "$benchmarks/gpu_check.py" "$@"
