#!/bin/sh
# Each program in the bundle's bin/ is a link to this script, which starts its namesake in libexec/
# after telling Open MPI where the bundle is, and the loader where NVIDIA's libraries are.
set -eu

# Prints the folders where Python's packages may be, with the active environment's first.
python_package_folders() {
  for environment in "${VIRTUAL_ENV:-}" "${CONDA_PREFIX:-}"; do
    [ -z "$environment" ] || printf '%s\n' "$environment"/lib/python3*/site-packages
  done
  "${TORCH_PYTHON:-python3}" -c 'import sys; print(*sys.path[1:], sep="\n")' 2>/dev/null </dev/null || true
}

# Prints those of the folders that exist, unless they belong to another version of CUDA than ours:
# cuDNN and NCCL have the same file names in every version.
unless_other_cuda() {
  found=
  for folder; do
    for runtime in "$folder"/libcudart.so.[0-9][0-9]; do
      [ ! -e "$runtime" ] || found="$found ${runtime##*/}"
    done
  done
  case $found in
    "" | *"$cuda_runtime"*) for folder; do [ ! -d "$folder" ] || printf ':%s' "$folder"; done ;;
  esac
}

# NVRTC opens its library of built-ins by name, so whole folders go on the path.
nvidia_folders() {
  for toolkit in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr/local/cuda-* /opt/cuda; do
    [ -z "$toolkit" ] || unless_other_cuda "$toolkit/lib64" "$toolkit/lib"
  done
  python_package_folders | while IFS= read -r packages; do
    # CUDA 13's wheels share one folder, which must go before those of CUDA 12 beside it.
    unless_other_cuda "$packages/nvidia/cu${cuda_runtime##*.}/lib"
    unless_other_cuda "$packages"/nvidia/*/lib
  done
}

bundle=$(dirname "$(dirname "$(readlink -f "$0")")")

# Ranks on mpirun's host inherit all of this.
if [ "${TRAINER_BUNDLE:-}" != "$bundle" ]; then
  export TRAINER_BUNDLE="$bundle" PATH="$bundle/bin:$PATH"
  export TRAINER_SOURCES="$bundle/share/trainer" # Where the GPU tests find the examples.
  export OPAL_PREFIX="$bundle" OPAL_LIBDIR="$bundle/lib" OPAL_PKGLIBDIR="$bundle/lib/openmpi"
  export OPAL_PKGDATADIR="$bundle/share/openmpi" OPAL_SYSCONFDIR="$bundle/etc"
  export PMIX_MCA_mca_base_component_path="$bundle/lib/pmix"
  export OMPI_MCA_orte_launch_agent="${OMPI_MCA_orte_launch_agent:-$bundle/bin/orted}"
  # mpirun insists on finding ssh, even for one host.
  command -v ssh >/dev/null || export OMPI_MCA_plm_rsh_agent="${OMPI_MCA_plm_rsh_agent:-}"

  if [ -e "$bundle/lib/trainer/cuda-runtime" ]; then
    read -r cuda_runtime <"$bundle/lib/trainer/cuda-runtime"
    libraries=${LD_LIBRARY_PATH:-}$(nvidia_folders)
    [ -z "$libraries" ] || export LD_LIBRARY_PATH="${libraries#:}"
  fi
fi

# A link of the user's own may have any name. It means trainer, unless it is named like another.
program=$bundle/libexec/${0##*/}
[ -e "$bundle/bin/${0##*/}" ] || program=$bundle/libexec/trainer
exec "$program" "$@"
