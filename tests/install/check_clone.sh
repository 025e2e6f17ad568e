#!/usr/bin/env bash
# Clones the committed project into a minimal Debian, with no compiler and no CUDA toolkit, and runs
# launch/quickstart.sh there as a user with sudo. Run it as root, with debootstrap installed.
# The argument is a release (default: bookworm), or a minimal root file system with sudo to copy.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

root=$scratch/root
clone="/home/user/my clone"

if [[ -d ${1:-} ]]; then
  cp --archive "$1" "$root"
else
  debootstrap --variant=minbase --include=sudo "${1:-bookworm}" "$root"
fi
cp /etc/{hosts,resolv.conf} "$root/etc"
in_root "$root" useradd --create-home user
echo "user ALL=(ALL) NOPASSWD: ALL" >"$root/etc/sudoers.d/user"
git clone --quiet --no-hardlinks "$project_folder" "$root$clone"
in_root "$root" chown --recursive user: /home/user

in_root "$root" runuser --user user -- env --chdir /tmp \
  "$clone/launch/quickstart.sh" "${short_run[@]}" 2>&1 | tee "$scratch/output"
expect_in "$(<"$scratch/output")" "Building WITHOUT the CUDA back end"
expect_training 4 cat "$scratch/output"
say "The quick start works."
