#!/usr/bin/env bash
# Trains under SLURM, with one task for each GPU. Arguments go to trainer:
#
#   sbatch launch/train.sbatch job.yaml --epochs 20
#   sbatch --nodes=4 --gpus-per-node=8 --ntasks-per-node=8 launch/train.sbatch job.yaml
#
# TRAINER_PROGRAM  the program (default: build/trainer under the current folder, else from PATH)
# TRAINER_OUT      the run's folder (default: runs/<job id>); name an earlier one to continue it
#
# Ask for --gpus-per-node and as many tasks. --gpus-per-task hides a node's other GPUs from each
# rank, which can break NCCL's direct transfers.
#SBATCH --job-name=trainer
#SBATCH --nodes=1
#SBATCH --gpus-per-node=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --open-mode=append
set -euo pipefail

program=${TRAINER_PROGRAM:-$(command -v build/trainer || echo trainer)}

# In some versions of SLURM, srun does not inherit this from sbatch.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}

# Without --mpi=pmix the tasks do not find each other, and without --kill-on-bad-exit they wait
# for a dead one. A requeued job keeps its id, so it resumes from its own last checkpoint.
exec srun --mpi=pmix --kill-on-bad-exit=1 \
  "$program" "$@" --out "${TRAINER_OUT:-runs/$SLURM_JOB_ID}" --resume
