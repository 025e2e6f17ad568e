#!/usr/bin/env bash
# A signal ends in a checkpoint, from which the run goes on as if nothing had been.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
three_ranks=("$mpirun" -np 3 "$trainer")

expect_interruption() {
  expect_exit 75
  [[ $(summary status) == interrupted ]] || fail "the status is $(summary status)."
}

on_one_rank() {
  enter_workspace
  for signal in USR1:2 TERM:1 INT:0; do
    start_until_saved "${three_ranks[@]}"
    until_true 60 grep --quiet "^Epoch" log
    kill -"${signal%:*}" "$(process_of_rank "${signal#*:}")"
    expect_interruption
  done
  expect_exact_resume "${three_ranks[@]}"
}

on_mpirun() {
  enter_workspace
  start_until_saved "${three_ranks[@]}"
  kill -USR1 $job
  expect_interruption
  # Now the ranks have a second to save, and mpirun's exit code is its own.
  start_until_saved "${three_ranks[@]}"
  until_true 60 grep --quiet "^Epoch" log
  kill -TERM $job
  expect_exit '*'
  expect_exact_resume "${three_ranks[@]}"
}

# The reads of validation crawl, so only a signal that cuts it short ends it in time.
during_validation() {
  enter_workspace
  use_arrays 200 2000
  for team in rank0 all; do
    rm -rf run
    start_until_saved "$mpirun" -np 3 env LD_PRELOAD="$1" SLOW_READS_OF=held-out "$trainer" \
      --validate-on $team --checkpoint-every 24
    sleep 1 # The epoch has one more step.
    kill -USR1 "$(process_of_rank 2)"
    expect_interruption
    [[ $(summary epochs) == 0 ]] || fail "the validation went on to its end."
    "${three_ranks[@]}" job.yaml --out run --resume --validate-on $team \
      --max-steps $(($(summary steps) + 40)) >log-resume 2>&1 || fail "the resume failed."
    expect_as_unbroken "${three_ranks[@]}" --validate-on $team
  done
}

a_killed_rank() {
  enter_workspace
  start_until_saved "${three_ranks[@]}"
  kill -KILL "$(process_of_rank 1)"
  expect_exit '[!0]*'
  [[ $(summary status) == failed ]] || fail "the status is $(summary status)."
  expect_exact_resume "${three_ranks[@]}"
}

# Kills any rank at any moment, so many times. It saves all the time, so many kills hit a save.
kills() {
  local round rank victim
  enter_workspace
  RANDOM=1
  export OMPI_MCA_odls_base_sigkill_timeout=0
  for ((round = 0; round < $1; ++round)); do
    "$mpirun" -np 2 "$trainer" job.yaml --out run --resume --checkpoint-every 3 >log 2>&1 &
    job=$!
    # One round in four may strike before the first step.
    ((round % 4 == 3)) || until_true 60 grep --quiet "^Writing to" log
    rank=$((RANDOM % 2))
    until_true 60 process_of_rank $rank >victim
    victim=$(<victim)
    sleep "0.$(printf %03d $((RANDOM % 300)))"
    kill -KILL "$victim" || fail "round $round ended by itself."
    expect_exit '[!0]*'
    ! grep --extended-regexp "damaged|in use|changed" log || fail "round $round did not resume well."
    ((round < 4)) || ! grep "starts afresh" log || fail "round $round found no checkpoint."
  done
  expect_exact_resume "$mpirun" -np 2 "$trainer"
  echo "$1 kills; the weights after $(summary steps) steps are those of an unbroken run."
}

"${@:3}"
