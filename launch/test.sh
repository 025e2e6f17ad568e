#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. Arguments go to ctest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
source "$launch_folder/lib/apt.sh"
source "$launch_folder/lib/nvidia.sh"
source "$launch_folder/lib/python.sh"

# One test reads the kernels' machine code, and not every toolkit has the tools for that.
link_disassembler() {
  local tools=$download_folder/disassembler
  if ! compgen -G "$tools/nvidia/*/bin/nvdisasm" >/dev/null; then
    /usr/bin/python3 -m pip --version &>/dev/null || install_packages python3-pip || return
    /usr/bin/python3 -m pip install --quiet --no-deps --upgrade --target "$tools" \
      nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-nvdisasm==13.5.76 || return
  fi
  mkdir -p "$build_folder/tools"
  ln -sf "$tools"/nvidia/*/bin/{cuobjdump,nvdisasm} "$build_folder/tools"
}

"$launch_folder/build.sh" -DTRAINER_TESTS=ON -DTRAINER_WERROR=ON -DTRAINER_CARDS="$(cards_to_build_for)"
# The SLURM tests need root. Under systemd the package would start its daemons, and a cluster has a
# SLURM of its own, so neither gets it unasked.
if ((EUID == 0)) && [[ ! -d /run/systemd/system ]] && ! has_command sbatch; then
  install_packages slurm-wlm || true
fi
python=$download_folder/test-python
if ensure_python_environment "$python" "$project_folder/tests/requirements.txt"; then
  ln -sfn "$python" "$build_folder/python"
else
  say "Python's packages could not be installed, so ONNX Runtime and the package are not tested."
fi
use_build_environment
if [[ -e $build_folder/libtrainer_cuda.so ]] && ! { has_command cuobjdump && has_command nvdisasm; }; then
  link_disassembler || say "cuobjdump could not be installed, so the machine code is not tested."
fi
exec ctest --test-dir "$build_folder" --output-on-failure --no-tests=error --parallel 2 "$@"
