#!/usr/bin/env bash
# pack.sh BUILD [PROGRAM...]: writes BUILD/trainer-bundle.tar.xz. The build target `bundle` runs it.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"

archive=$1/trainer-bundle.tar.xz
largest_bytes=$((35 * 1024 * 1024))
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

(($# > 1)) || say "Note: this build has no GPU tests, so the bundle has none."
"$launch_folder/bundle/gather.sh" "$scratch/trainer-bundle" "$@"
tar --create --directory "$scratch" --owner=0 --group=0 trainer-bundle |
  xz --threads=0 --x86 --lzma2=preset=6 >"$scratch/archive"

bytes=$(stat --format=%s "$scratch/archive")
((bytes < largest_bytes)) || fail "the bundle has $bytes bytes, and may have $largest_bytes."
mv "$scratch/archive" "$archive"
say "Wrote $archive ($(numfmt --to=iec-i --suffix=B "$bytes"))."
