# shellcheck shell=bash
# shellcheck disable=SC2034  # The scripts that source this file use its variables.
# Shared by the scripts here. Each gets a scratch folder, which goes when the script ends.
source "$(dirname "${BASH_SOURCE[0]}")/../../launch/lib/common.sh"

scratch=$(mktemp --directory)
trap 'rm -rf --one-file-system "$scratch"' EXIT

fashion_mnist=${TRAINER_FASHION_MNIST:-$debian_fashion_mnist}
short_run=(--max-steps 5 --device cpu)
export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo

# expect_in TEXT PART
expect_in() { [[ $1 == *"$2"* ]] || fail "expected '$2' in:" "$1"; }

# expect_not_in TEXT PART
expect_not_in() { [[ $1 != *"$2"* ]] || fail "did not expect '$2' in:" "$1"; }

# expect_training RANKS COMMAND...
expect_training() {
  local output
  output=$("${@:2}" 2>&1) || fail "'${*:2}' failed:" "$output"
  expect_in "$output" "Rank $(($1 - 1)) of $1"
  expect_in "$output" "Finished after"
}

# mock NAME SCRIPT: puts a command of that name first on PATH.
mock() {
  mkdir -p "$scratch/mocks"
  printf '#!/usr/bin/env bash\n%s\n' "$2" >"$scratch/mocks/$1"
  chmod +x "$scratch/mocks/$1"
  [[ $PATH == "$scratch/mocks":* ]] || PATH=$scratch/mocks:$PATH
}

# mock_cards DRIVER CAPABILITY...
mock_cards() {
  mock nvidia-smi "for card in ${*:2}; do
    case \$1 in *=driver_version) echo $1 ;; *=compute_cap) echo \$card ;; *) echo A card ;; esac
  done"
}

mock_no_driver() { mock nvidia-smi 'echo "NVIDIA-SMI has failed"; exit 9'; }

# in_root FOLDER COMMAND...: runs in that root file system, with none of our environment. The
# mounts are private to the command, and end with it.
in_root() {
  # shellcheck disable=SC2016  # The inner shell expands these.
  unshare --mount sh -ec '
    mkdir -p "$0/proc" "$0/sys" "$0/dev"
    for folder in proc sys dev; do mount --rbind "/$folder" "$0/$folder"; done
    exec chroot "$0" "$@"' \
    "$1" /usr/bin/env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root \
    OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo "${@:2}"
}
