# shellcheck shell=bash
# A real SLURM of two nodes, for a test that has called "need_hosts 2" and "enter_workspace".
# shellcheck disable=SC2154  # support.sh sets $mpirun and $workspace, and the test sets $id.
PATH=$(dirname "$mpirun"):$PATH:/usr/sbin

has_slurm() { command -v slurmctld slurmd >/dev/null; }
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
