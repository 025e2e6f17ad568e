#!/usr/bin/env bash
# A job that hangs ends by itself, says who is missing, and leaves no process.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
readonly timeout=2 grace=15

expect_end_with() {
  local started=$SECONDS process
  expect_exit '[!0]*' $((timeout + grace))
  for process in $processes; do until_true $((started + timeout + grace - SECONDS)) is_gone "$process"; done
  expect_in log "^trainer: $1"
  echo "It ended after $((SECONDS - started)) s: $(grep --max-count 1 '^trainer: ' log)"
}

expect_failed_summary() {
  [[ $(summary status) == failed ]] || fail "the status is $(summary status)."
  expect_in run/summary.json "\"reason\": \"$1"
}

frozen_rank() {
  enter_workspace
  start_until_saved "$mpirun" -np 3 "$trainer" --stall-timeout ${timeout}s
  processes=$(descendants $job)
  kill -STOP "$(process_of_rank "$1")"
  expect_end_with "rank $1 \(host .*\) has not answered.* step [0-9]+"
  (($(grep --count '^trainer: ' log) == 1)) || fail "more than one rank has spoken."
  (($1 == 0)) || expect_failed_summary "rank $1"
  expect_exact_resume "$mpirun" -np 3 "$trainer"
}

blocked_read() {
  enter_workspace
  use_arrays 200 50
  local flags=(job.yaml --out run --stall-timeout "${timeout}s")
  "$mpirun" -np 1 "$trainer" "${flags[@]}" : \
    -np 1 env LD_PRELOAD="$1" BLOCK_READS_WHEN=blocked "$trainer" "${flags[@]}" >log 2>&1 &
  job=$!
  until_true 60 test -e run/last.h5
  processes=$(descendants $job)
  touch blocked
  expect_end_with "rank 1 \(host .*\) has had no sample from the loader in step"
  expect_failed_summary "rank 1"
}

# Rank 1 waits for rank 0's validation for twice the time-out.
slow_progress() {
  enter_workspace
  use_arrays 16 90
  "$mpirun" -np 2 env LD_PRELOAD="$1" SLOW_READS_OF=held-out "$trainer" job.yaml --out run \
    --epochs 1 --stall-timeout ${timeout}s >log 2>&1 || fail "a slow validation counts as a stall."
  awk -v least=$timeout '/"validation":/ { most = $2 + 0 } END { exit !(most > least) }' \
    run/summary.json || fail "the validation was not slow enough to tell."
}

link_down() {
  need_hosts 2
  enter_workspace
  start_until_saved "$mpirun" -H head:2,n2:1,n1:1 "$trainer" --stall-timeout ${timeout}s
  processes=$(pgrep --exact 'trainer|orted|mpirun')  # This namespace has no others.
  ip link set to-n2 down
  expect_end_with "rank 2 \(host n2\) has not answered"
  expect_failed_summary "rank 2"
}

hosts_that_remain() {
  need_hosts 3
  enter_workspace
  export TRAINER_PROGRAM=$trainer TRAINER_SSH=$ON_HOST TRAINER_OUT=run
  "$launch/hosts.sh" n1:1,n2:1,n3:1 job.yaml --stall-timeout ${timeout}s >log 2>&1 &
  job=$!
  until_true 60 test -e run/last.h5
  ip link set to-n1 down
  until_true 60 awk '/^Resuming/ { resumed = 1 } resumed && /^Epoch/ { found = 1 } END { exit !found }' log
  expect_in log "n1 does not answer"
  expect_in log "Rank 0 of 2: host n2"
  kill -TERM $job
  expect_exit 75
}

"${@:3}"
