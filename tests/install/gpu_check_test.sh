#!/usr/bin/env bash
# gpu_check_test.sh TRAINER: launch/gpu-check.sh runs on the CPU, goes on past failures, and keeps
# to its time. PyTorch is too large to install for this, so it takes part only if TORCH_PYTHON is set.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

has_command python3 || { say "Skipped: there is no python3." && exit 77; }
export TRAINER_PROGRAM=$1 CUDA_VISIBLE_DEVICES=''
out="$scratch/the report"

# check EXIT_CODE MINUTES NETWORK...
check() {
  local code=0
  "$launch_folder/gpu-check.sh" "$out" "${@:2}" >"$scratch/said" 2>&1 || code=$?
  ((code == $1)) || fail "the exit code is $code:" "$(<"$scratch/said")"
  report=$(tr --squeeze-repeats ' ' <"$out/report.txt")
}

TORCH_PYTHON=${TORCH_PYTHON:-false} check 0 8 fashion siamese
for line in "There is no GPU" "passed doctor" "skipped GPU tests: Gpu" "two ranks 2 passed" \
  "passed speed: fashion in fp32, trainer" "passed speed: siamese in fp32, --cuda-graph"; do
  expect_in "$report" "$line"
done
[[ -z ${TORCH_PYTHON:-} ]] || expect_in "$report" "passed speed: siamese in fp32, PyTorch compiled"
expect_in "$(<"$out/profile.txt")" "GFLOP/s"
(($(find "$out" -type f | wc --lines) <= 8)) || fail "there are more than eight files."

# A trainer that crashes at all real work, and a PyTorch that gives one figure and then hangs.
mock trainer "[[ \$1 == export || \$1 == plan ]] || kill -KILL \$\$; exec '$1' \"\$@\""
mock torch-python "[[ \$2 != --version ]] || exit 0
  echo '{\"side\": \"eager\", \"step_seconds\": 0.5, \"mean_loss\": 1}'
  sleep 600 & echo \$! >'$scratch/child'; wait"
SECONDS=0
TRAINER_PROGRAM=$scratch/mocks/trainer TORCH_PYTHON=torch-python check 1 0.25 fashion
((SECONDS < 100)) || fail "it has waited for the process that hangs."
for line in "failed doctor" "failed two ranks" "passed speed: fashion in fp32, PyTorch eager" \
  "unfinished speed: fashion in fp32, PyTorch compiled"; do
  expect_in "$report" "$line"
done
[[ ! -e /proc/$(<"$scratch/child")/exe ]] || fail "a process was left behind."

echo mine >"$out/report.txt"
check 2 1
[[ $report == mine ]] || fail "a file of the user's was replaced."
