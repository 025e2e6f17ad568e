#!/usr/bin/env bash
# launch/train.sbatch on a real SLURM of two nodes, which this test starts and removes.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
PATH=$(dirname "$mpirun"):$PATH:/usr/sbin
command -v slurmctld slurmd >/dev/null || skip "the package slurm-wlm is not installed."
need_hosts 2
enter_workspace

has_idle_nodes() { [[ $(sinfo --noheader --states idle --format %D 2>/dev/null) == 2 ]]; }
is_in_state() { [[ $(squeue --noheader --states all --jobs "$id" --format %T | sort -u) == "$1" ]]; }

start_slurm() {
  local folder=$workspace/slurm node
  mkdir -p "$folder"/{state,n1,n2}
  export SLURM_CONF=$folder/slurm.conf
  # Nothing outside these namespaces can reach it, so it needs no authentication. A requeued job
  # waits for cred_expire; started any sooner, it can be hit by the order that ended its last run.
  cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=head(10.77.0.254)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/%n
TmpFS=$folder/%n
SlurmctldPidFile=$folder/ctld.pid
SlurmdPidFile=$folder/%n.pid
SlurmctldLogFile=$folder/ctld.log
SlurmdLogFile=$folder/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
ReturnToService=2
KillWait=5
GresTypes=gpu
NodeName=n[1-2] NodeAddr=10.77.0.[1-2] CPUs=8 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
CONF
  echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"
  for node in 0 1; do mknod "$folder/gpu$node" c 1 3; done
  echo "Name=gpu File=$folder/gpu[0-1]" >"$folder/gres.conf"
  slurmctld
  for node in n1 n2; do "$ON_HOST" $node slurmd -N $node; done
  until_true 60 has_idle_nodes
}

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

start_slurm
"${@:3}"
