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

# batch_job RESTARTS ARGUMENTS...: train.sbatch as job 4101, with an srun that starts one rank here.
batch_job() {
  PATH=$workspace:$PATH SLURM_JOB_ID=4101 SLURM_JOB_END_TIME=4000000000 SLURM_RESTART_COUNT=$1 \
    TRAINER_PROGRAM=$trainer "$launch/train.sbatch" "${@:2}" >log 2>&1 || fail "the job failed."
}

expect_steps() { [[ $(summary steps "$1") == "$2" ]] || fail "$1 has not taken $2 steps."; }

of_a_batch_job() {
  enter_workspace
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nshift 2\nexec "$@"\n' >"$workspace/srun"
  chmod +x "$workspace/srun"
  "$trainer" job.yaml --out runs/4101 --max-steps 1 2>log
  batch_job 0 job.yaml --max-steps 2
  batch_job 0 job.yaml --max-steps 3
  batch_job 1 job.yaml --max-steps 4
  expect_in log "Resuming from runs/slurm-4101-2/last.h5 after step 3"
  expect_steps runs/4101 1
  expect_steps runs/slurm-4101 2

  mkdir jobs
  { sed 's/table.csv/..\/&/' job.yaml && echo "out: 'my #1'  # Beside this file."; } >jobs/job.yaml
  batch_job 0 jobs/job.yaml --max-steps 1
  batch_job 1 jobs/job.yaml --max-steps 2
  expect_in log "Resuming from jobs/my #1/last.h5"
  batch_job 0 jobs/job.yaml --max-steps 1 --out flag
  expect_steps flag 1
}

"${@:3}"
