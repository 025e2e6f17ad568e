#!/usr/bin/env bash
# Installs the wheel in a minimal Debian with no compiler and no MPI, and trains a Keras model on two
# ranks. Run it as root, with debootstrap installed, after `cmake --build build --target wheel`.
# The argument is a minimal root file system with python3-venv to copy.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

root=$scratch/root
if [[ -d ${1:-} ]]; then
  cp --archive "$1" "$root"
else
  debootstrap --variant=minbase --include=python3-venv bookworm "$root"
fi
cp "$build_folder"/mpi_trainer-*.whl "$project_folder/examples/python/unet.py" "$root/tmp"
"$build_folder/python/bin/pip" download --quiet --dest "$root/wheels" safetensors tensorflow-cpu
in_root "$root" sh -ec '! command -v cc mpirun; python3 -m venv "/my env"
  "/my env/bin/pip" install --quiet --no-index --find-links /wheels /tmp/*.whl tensorflow-cpu'
sed -i 's/ranks=[0-9]*/ranks=2/; s/epochs=[0-9]*/epochs=1/' "$root/tmp/unet.py"

in_environment() { in_root "$root" env --chdir /tmp "PATH=/my env/bin:/usr/bin:/bin" "$@"; }
expect_in "$(in_environment trainer --version)" "trainer "
sed 's/ranks=2, *//' "$root/tmp/unet.py" >"$root/tmp/launched.py"
expect_training 2 in_environment python unet.py
expect_training 2 in_environment trainer-mpirun --allow-run-as-root --oversubscribe -np 2 python launched.py
say "The wheel works."
