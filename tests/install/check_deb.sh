#!/usr/bin/env bash
# Installs build/trainer_*.deb in a minimal system of this machine's release, and trains there.
# Run it as root, with debootstrap installed, after `cmake --build build --target package`.
# An argument names a minimal root file system to copy, which saves making one.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

root=$scratch/root
package=$(find "$build_folder" -maxdepth 1 -name 'trainer_*.deb' | sort --version-sort | tail -n 1)
[[ -n $package ]] || fail "there is no .deb in $build_folder."

dependencies=$(dpkg-deb --field "$package" Depends)
for name in cuda cublas cudnn nccl nvidia; do expect_not_in "$dependencies" "$name"; done

if (($# > 0)); then
  cp --archive "$1" "$root"
else
  debootstrap --variant=minbase "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$root"
fi
cp /etc/{hosts,resolv.conf} "$root/etc"
cp "$package" "$root/tmp/trainer.deb"
in_root "$root" apt-get --quiet update
in_root "$root" DEBIAN_FRONTEND=noninteractive \
  apt-get --quiet --yes --no-install-recommends install /tmp/trainer.deb dataset-fashion-mnist

expect_training 2 in_root "$root" TRAINER_CPU_RANKS=2 /usr/share/trainer/launch/mpirun.sh \
  /usr/share/trainer/examples/fashion-mnist/job.yaml "${short_run[@]}"
say "The package works."
