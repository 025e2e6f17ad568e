#!/usr/bin/env bash
# launch/train.sbatch on a real SLURM of two nodes, which this test starts and removes.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
source "$(dirname "${BASH_SOURCE[0]}")/slurm.sh"
has_slurm || skip "the package slurm-wlm is not installed."
need_hosts 2
enter_workspace

submit() {
  id=$(env -u OMPI_MCA_plm_rsh_agent TRAINER_PROGRAM="$trainer" sbatch --parsable "$@" --device cpu)
}

# One warning and one failure, and then it finishes.
requeues() {
  export TRAINER_LAUNCHER=$1
  echo "out: run" >>job.yaml
  submit --nodes=2 "$launch/train.sbatch" job.yaml
  until_true 60 test -e run/last.h5
  expect_in run/train.log "Rank 3 of 4: host n2"
  scancel --batch --signal=USR1 "$id"
  until_true 60 is_in_state PENDING
  [[ $(summary status) == interrupted ]] || fail "the status is $(summary status)."

  until_true 60 grep --quiet "^Resuming" run/train.log
  kill -KILL "$(process_of_rank 2)"
  until_true 60 is_in_state PENDING
  echo "max-steps: $((($(wc -l <run/history.csv) + 3) * 25))" >>job.yaml
  until_true 60 is_in_state COMPLETED
  [[ $(summary status) == finished ]] || fail "the status is $(summary status)."
  expect_as_unbroken "$mpirun" -H n1:2,n2:2 "$trainer"
}

ends() {
  export TRAINER_OUT=run TRAINER_RESTARTS=1
  submit "$launch/train.sbatch" job.yaml
  until_true 60 test -e run/last.h5
  scancel "$id"
  until_true 60 is_in_state CANCELLED
  [[ $(summary status) == interrupted ]] || fail "a cancelled job has not saved."

  submit "$launch/train.sbatch" job.yaml --learning-rate 1e38
  until_true 60 is_in_state FAILED
  expect_in "slurm-$id.out" "giving up after 1 restarts"
}

sweeps() {
  id=$(TRAINER_PROGRAM=$trainer sbatch --parsable --array=0-1 "$launch/train.sbatch" job.yaml \
    --epochs 1 --device cpu --sweep --optimizer sgd '{Adam: {beta_1: 0.5}}')
  until_true 60 is_in_state COMPLETED
  expect_in "runs/slurm-${id}_0/job.yaml" sgd
  expect_in "runs/slurm-${id}_1/job.yaml" "beta_1: 0.5"
}

# A script that fits twice, and is warned of the job's end in the second fit.
script() {
  local python
  python=$(dirname "$trainer")/python/bin/python
  [[ -x $python ]] || skip "the tests' Python environment is not installed."
  cat >train.py <<'SCRIPT'
import os, keras, numpy as np, mpi_trainer
x = np.random.default_rng(0).random((64, 3))
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
mpi_trainer.fit(model, x, x[:, 0], device="cpu")
last = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: setattr(model, "stop_training", os.path.exists("enough")))
history = mpi_trainer.fit(model, x, x[:, 0], epochs=10**8, callbacks=[last], device="cpu")
print("Result:", len(history.epoch), model.get_weights()[0].tolist(), flush=True)
SCRIPT
  export TRAINER_OUT=run TRAINER_PYTHON=$python PYTHONPATH=$launch/../src/python PYTHONDONTWRITEBYTECODE=1
  submit --nodes=2 --ntasks-per-node=1 "$launch/train.sbatch" train.py
  until_true 120 test -e run/fit-2/last.h5
  scancel --batch --signal=USR1 "$id"
  until_true 60 is_in_state PENDING
  touch enough
  until_true 120 is_in_state COMPLETED
  expect_in run/fit-2/train.log "^Resuming"
  [[ $(grep ^Result "slurm-$id.out" | uniq --count) == *"2 Result"* ]] || fail "the ranks' results differ."
}

start_slurm
"${@:3}"
