#!/usr/bin/env bash
# Installs what building, testing and the examples need, if it is missing. It takes apt where it
# can. It takes conda-forge where it cannot, and where NVIDIA's cards lack a toolkit, cuDNN or NCCL.
# It never touches the driver. What later steps must know goes to build/environment.sh.
#
# TRAINER_SETUP         apt or conda, to choose the way yourself
# TRAINER_CUDA_VERSION  12, 13 or none, where the cards are not in this machine: a login node, say
# TRAINER_DOWNLOADS     the folder for conda's environments (default: ~/.local/share/trainer)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
source "$launch_folder/lib/apt.sh"
source "$launch_folder/lib/conda.sh"
source "$launch_folder/lib/fashion_mnist.sh"
source "$launch_folder/lib/nvidia.sh"

debian_packages=(
  g++ cmake ninja-build ccache
  libopenmpi-dev openmpi-bin libdnnl-dev libhdf5-dev libyaml-cpp-dev libfmt-dev nlohmann-json3-dev
  libboost-program-options-dev zlib1g-dev
  libzip-dev liblzf-dev libjpeg-dev libpng-dev libtiff-dev libgif-dev libpugixml-dev
  libgdcm-dev libonnx-dev libprotobuf-dev protobuf-compiler
  libgtest-dev libgmock-dev iproute2 procps dataset-fashion-mnist
  dpkg-dev file patchelf xz-utils # For the .deb and the bundle.
)

# Debian has no cuDNN or NCCL in its main archive, and NVIDIA's packages may replace the driver.
needs_cuda_from_conda() {
  if [[ $cuda == none ]] || system_has_cuda_up_to "$cuda"; then return 1; fi
  say "The GPUs need CUDA $cuda with NVRTC and cuBLASLt, cuDNN and NCCL." \
    "Not all of them are installed in a version that fits the cards."
  find_conda >/dev/null && return
  say "WARNING: going on without them, so THE GPUS WILL NOT BE USED." "${conda_advice[@]}"
  return 1
}

set_up_with_conda() {
  local files=("$launch_folder/environment.yml") folder=$download_folder/cpu packages data
  if [[ $cuda == none ]]; then
    say "Using conda-forge, for CPUs only. For GPUs in other machines, set TRAINER_CUDA_VERSION."
  else
    say "Using conda-forge, with CUDA $cuda."
    files+=("$launch_folder/environment-cuda$cuda.yml")
    folder=$download_folder/cuda$cuda
  fi
  mapfile -t packages < <(packages_in "${files[@]}")
  ensure_conda_environment "$folder" "${packages[@]}"
  data=$(ensure_fashion_mnist)
  record_settings "$(
    conda_build_settings "$folder"
    printf 'export %s=%q\n' TRAINER_SETUP conda TRAINER_CUDA_VERSION "$cuda" \
      TRAINER_FASHION_MNIST "$data"
  )"
}

record_settings() {
  local file=$build_folder/environment.sh before=
  [[ ! -e $file ]] || before=$(<"$file")
  # CMake would keep the compiler and the libraries that it found under other settings.
  [[ $1 == "$before" ]] || rm -rf "$build_folder/CMakeCache.txt" "$build_folder/CMakeFiles"
  mkdir -p "$build_folder"
  echo "$1" >"$file"
}

(($# == 0)) || fail "setup.sh takes no arguments. Its first lines list the variables that it reads."
cuda=${TRAINER_CUDA_VERSION:-$(cuda_for_this_machine)}
[[ $cuda =~ ^(12|13|none)$ ]] || fail "TRAINER_CUDA_VERSION is '$cuda'. Use 12, 13 or none."

case ${TRAINER_SETUP:-auto} in
  apt)
    install_packages "${debian_packages[@]}" || fail "TRAINER_SETUP is apt, but apt cannot serve."
    record_settings ""
    ;;
  conda) set_up_with_conda ;;
  auto)
    if ! needs_cuda_from_conda && install_packages "${debian_packages[@]}"; then
      record_settings ""
    else
      set_up_with_conda
    fi
    ;;
  *) fail "TRAINER_SETUP is '$TRAINER_SETUP'. Use apt or conda." ;;
esac
