#!/usr/bin/env bash
# Whatever goes wrong with the run's folder, the message is clear and the last checkpoint stands.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
two_ranks=("$mpirun" -np 2 "$trainer")

expect_refusal() {
  local code=0
  "${@:2}" job.yaml --out run --resume >log-refused 2>&1 || code=$?
  ((code == 2)) || fail "the exit code is $code."
  expect_in log-refused "$1"
}

full_or_read_only() {
  need_hosts 0
  enter_workspace
  mkdir run
  mount -t tmpfs -o size=4m none run
  start_until_saved "${two_ranks[@]}"
  until is_gone $job; do cat /dev/zero >>run/filler 2>/dev/null || sleep 0.01; done
  expect_exit 1
  expect_in log "^trainer: cannot write.*No space left"
  rm run/filler

  mount -o remount,ro run
  expect_refusal "cannot write in run: Read-only file system" "${two_ranks[@]}"
  mount -o remount,rw run
  expect_exact_resume "${two_ranks[@]}"
  umount run
}

second_job() {
  enter_workspace
  start_until_saved "$trainer"
  expect_refusal "run is in use by a running job: process $job" "$trainer"
  # As on a file system without locks.
  expect_refusal "run is in use by a running job" env LD_PRELOAD="$1" NO_FILE_LOCKS=1 "$trainer"
  kill -KILL $job
  expect_exit 137
  expect_exact_resume env LD_PRELOAD="$1" NO_FILE_LOCKS=1 "$trainer"
}

"${@:3}"
