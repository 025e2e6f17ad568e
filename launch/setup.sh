#!/usr/bin/env bash
# Installs what building, testing and the examples need, if it is missing.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
source "$launch_folder/lib/apt.sh"

packages=(
  g++ cmake ninja-build ccache
  libopenmpi-dev openmpi-bin libdnnl-dev libhdf5-dev libyaml-cpp-dev libfmt-dev nlohmann-json3-dev
  libboost-program-options-dev zlib1g-dev
  libgtest-dev libgmock-dev iproute2 dataset-fashion-mnist
)

install_packages "${packages[@]}" || fail "the packages cannot be installed."
