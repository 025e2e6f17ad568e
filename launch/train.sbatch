#!/usr/bin/env bash
# Trains under SLURM, with one task for each GPU. Arguments go to trainer:
#
#   sbatch launch/train.sbatch job.yaml --epochs 20
#   sbatch --nodes=4 --gpus-per-node=8 --ntasks-per-node=8 launch/train.sbatch job.yaml
#   sbatch launch/train.sbatch train.py          a script that calls mpi_trainer.fit, with its arguments
#   sbatch --array=0-2 launch/train.sbatch job.yaml --sweep --learning-rate 1e-2 1e-3 1e-4
#
# Before its time is up, the job saves and puts itself back in the queue. So it does after a failure.
#
# TRAINER_PROGRAM   the program (default: build/trainer under the current folder, else from PATH)
# TRAINER_PYTHON    what runs a script (default: python3)
# TRAINER_OUT       the run's folder, like --out; an earlier run there continues. It goes before the
#                   job file's out (default: a new folder, runs/slurm-<job id>)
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
out=${TRAINER_OUT:-}
# The plain id of one task of an array stands for them all.
task=${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}$task

say() { printf 'train.sbatch: %s\n' "$1" >&2; }
about_job() { squeue --noheader --jobs "$job" --format "$1"; }
progress() { grep --no-messages --extended-regexp '^  "(steps|epochs)"' -- "$out"{,/fit-*}/summary.json; }

# A requeued job keeps its id, and so finds the folder that it took. A new job may meet another's,
# as ids come round again and clusters share file systems. It then takes the next number.
own_folder() {
  local first=runs/slurm-$job number=1
  local folder=$first taken=$first
  mkdir -p runs || return
  while [[ -e $folder ]]; do taken=$folder folder=$first-$((++number)); done
  if ((${SLURM_RESTART_COUNT:-0} > 0)); then echo "$taken"; else mkdir "$folder" && echo "$folder"; fi
}

# After --sweep come a flag and its values, one for each task of the array.
arguments=()
is_script=false
[[ ${1:-} != *.py ]] || is_script=true
while $is_script && (($# > 0)) && [[ $1 != --sweep ]]; do arguments+=("$1") && shift; done
while (($# > 0)) && [[ $1 != --sweep ]]; do
  case $1 in
    --out) out=${2:-$out} && shift ;;
    --out=*) out=${1#*=} ;;
    --resume) ;;
    *) arguments+=("$1") ;;
  esac
  shift || break
done
if (($# > 0)); then
  values=("${@:3}")
  if ((${SLURM_ARRAY_TASK_ID:-${#values[@]}} >= ${#values[@]})); then
    say "--sweep has ${#values[@]} values. Submit it with --array=0-$((${#values[@]} - 1))."
    exit $bad_input
  fi
  arguments+=("$2" "${values[SLURM_ARRAY_TASK_ID]}")
fi

[[ -n $out ]] || $is_script || out=$("$program" "${arguments[@]}" --print-out) || exit
if [[ -n $out ]]; then out=${out%/}$task; else out=$(own_folder) || exit; fi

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
progress_before=$(progress)
is_being_ended=false
if $is_script; then
  TRAINER_RUN=$out "${launcher[@]}" "${TRAINER_PYTHON:-python3}" "${arguments[@]}" &
else
  "${launcher[@]}" "$program" "${arguments[@]}" --out "$out" --resume &
fi
child=$!
trap 'kill -USR1 $child' USR1
trap 'is_being_ended=true; kill -USR1 $child' TERM
while kill -0 $child 2>/dev/null; do wait $child; done
wait $child
code=$?

((code != 0 && code != bad_input)) || exit $code
! $is_being_ended && [[ $(about_job %T) == RUNNING ]] || exit $code

# A stop that got no further counts as a failure, or too short a time limit would requeue for ever.
if ((code != interrupted)) || [[ $(progress) == "$progress_before" ]]; then
  failures=$out/.failures-$SLURM_JOB_ID
  mkdir -p -- "$out" && echo $code >>"$failures" || exit $code
  if (($(wc -l <"$failures") > ${TRAINER_RESTARTS:-3})); then
    say "giving up after ${TRAINER_RESTARTS:-3} restarts."
    exit $code
  fi
fi
say "exit code $code: the job goes back in the queue."
scontrol requeue "$job"
exit $code
