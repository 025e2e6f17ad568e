#!/usr/bin/env bash
# tree_test.sh CMAKE BUILD HAS_CUDA: an installation, even a moved one, trains its own example.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

[[ -d $fashion_mnist ]] || { say "Skipped: there is no $fashion_mnist." && exit 77; }

"$1" --install "$2" --prefix "$scratch/prefix"
prefix="$scratch/moved prefix"
mv "$scratch/prefix" "$prefix"

[[ -e $prefix/lib/trainer/libtrainer_dicom.so ]] || fail "the DICOM module is missing."
[[ $3 == OFF || -e $prefix/lib/trainer/libtrainer_cuda.so ]] || fail "the CUDA module is missing."
expect_not_in "$(find "$prefix/bin" "$prefix/lib" 2>/dev/null)" simulated

cd "$scratch"
expect_training 2 env -u TRAINER_PROGRAM TRAINER_CPU_RANKS=2 \
  "$prefix/share/trainer/launch/mpirun.sh" "$prefix/share/trainer/examples/fashion-mnist/job.yaml" \
  --data "$fashion_mnist" --validation "$fashion_mnist" --out "first run" "${short_run[@]}"
[[ -s "first run/best.h5" ]] || fail "the run left no model."
