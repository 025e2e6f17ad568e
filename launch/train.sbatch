#!/usr/bin/env bash
# Trains under SLURM, with one task for each GPU. Arguments go to trainer:
#
#   sbatch launch/train.sbatch job.yaml --epochs 20
#   sbatch --nodes=4 --gpus-per-node=8 --ntasks-per-node=8 launch/train.sbatch job.yaml
#   sbatch --array=0-2 launch/train.sbatch job.yaml --sweep --learning-rate 1e-2 1e-3 1e-4
#
# Before its time is up, the job saves and puts itself back in the queue. So it does after a failure.
#
# TRAINER_PROGRAM   the program (default: build/trainer under the current folder, else from PATH)
# TRAINER_OUT       the run's folder (default: runs/<job id>); name an earlier one to continue it
# TRAINER_LAUNCHER  srun (default), or mpirun where SLURM has no PMIx
# TRAINER_RESTARTS  how often to try again after a failure (default: 3)
#
# Ask for --gpus-per-node and as many tasks. --gpus-per-task hides a node's other GPUs from each
# rank, which can break NCCL's direct transfers.
#SBATCH --job-name=trainer
#SBATCH --nodes=1
#SBATCH --gpus-per-node=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

readonly bad_input=2 interrupted=75
program=${TRAINER_PROGRAM:-$(command -v build/trainer || echo trainer)}
# A requeued job keeps its id, so it resumes from its own last checkpoint.
out=${TRAINER_OUT:-runs/${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}

say() { printf 'train.sbatch: %s\n' "$1" >&2; }
about_job() { squeue --noheader --jobs "$SLURM_JOB_ID" --format "$1" | head -n 1; }
last_save() { stat --format %y -- "$out/last.h5" 2>/dev/null; }

# After --sweep come a flag and its values, one for each task of the array.
arguments=()
while (($# > 0)) && [[ $1 != --sweep ]]; do
  arguments+=("$1")
  shift
done
if (($# > 0)); then
  values=("${@:3}")
  if ((${SLURM_ARRAY_TASK_ID:-${#values[@]}} >= ${#values[@]})); then
    say "--sweep has ${#values[@]} values. Submit it with --array=0-$((${#values[@]} - 1))."
    exit $bad_input
  fi
  arguments+=("$2" "${values[SLURM_ARRAY_TASK_ID]}")
fi

# Before 23.02, SLURM does not set this.
SLURM_JOB_END_TIME=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s about_job %e)}
# In some versions, srun does not inherit this from sbatch.
export SLURM_JOB_END_TIME SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}

# Without --mpi=pmix the tasks do not find each other, and without --kill-on-bad-exit they wait
# for a dead one.
launcher=(srun --mpi=pmix --kill-on-bad-exit=1)
[[ ${TRAINER_LAUNCHER:-srun} != mpirun ]] || launcher=(mpirun --bind-to none)

# The warning goes to this shell, as SLURM's own would miss mpirun's ranks on this node. Both
# launchers hand it on. SIGTERM means that SLURM is ending the job, and decides what comes next.
saved_before=$(last_save)
is_being_ended=false
"${launcher[@]}" "$program" "${arguments[@]}" --out "$out" --resume &
child=$!
trap 'kill -USR1 $child' USR1
trap 'is_being_ended=true; kill -USR1 $child' TERM
while kill -0 $child 2>/dev/null; do wait $child; done
wait $child
code=$?

((code != 0 && code != bad_input)) || exit $code
! $is_being_ended && [[ $(about_job %T) == RUNNING ]] || exit $code

# A stop that saved nothing counts as a failure, or too short a time limit would requeue for ever.
if ((code != interrupted)) || [[ $(last_save) == "$saved_before" ]]; then
  failures=$out/.failures-$SLURM_JOB_ID
  mkdir -p -- "$out" && echo $code >>"$failures" || exit $code
  if (($(wc -l <"$failures") > ${TRAINER_RESTARTS:-3})); then
    say "giving up after ${TRAINER_RESTARTS:-3} restarts."
    exit $code
  fi
fi
say "exit code $code: the job goes back in the queue."
scontrol requeue "$SLURM_JOB_ID"
exit $code
