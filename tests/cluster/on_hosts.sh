#!/usr/bin/env bash
# Usage: on_hosts.sh COUNT COMMAND...
#
# Runs a command beside the hosts n1, n2, ..., which are network namespaces on a bridge with no
# route out. mpirun reaches them as it would with ssh, and so does "$ON_HOST" HOST COMMAND. All of
# it, every process too, lives in private namespaces, and so is gone when the command is.
#
# HOSTS_RATE limits what each host sends, such as 1gbit.
set -euo pipefail

if [[ -z ${ON_HOST:-} ]]; then
  ON_HOST=/run/netns/.on exec unshare --net --mount --uts --pid --kill-child --mount-proc "$0" "$@"
fi

hostname head
mkdir -p /run/netns
mount -t tmpfs none /run/netns
# Killed ranks leave their shared memory behind.
mount -t tmpfs none /dev/shm
ip link set lo up
ip link add br0 type bridge
ip address add 10.77.0.254/24 dev br0
ip link set br0 up
for i in $(seq "$1"); do
  ip netns add "n$i"
  ip link add "to-n$i" type veth peer name eth0 netns "n$i"
  ip link set "to-n$i" master br0 up
  ip -n "n$i" address add "10.77.0.$i/24" dev eth0
  ip -n "n$i" link set eth0 up
  ip -n "n$i" link set lo up
  [[ -z ${HOSTS_RATE:-} ]] ||
    tc -n "n$i" qdisc add dev eth0 root tbf rate "$HOSTS_RATE" burst 256kb latency 20ms
done

# Open MPI tells hosts apart by name, so each gets its own. One whose link is down does not answer.
cat >"$ON_HOST" <<'AGENT'
#!/bin/sh
host=$1
shift
ip netns exec "$host" grep -qx up /sys/class/net/eth0/operstate || exit 255
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
AGENT
chmod +x "$ON_HOST"

# Process ids repeat between such namespaces, and Open MPI names its temporary folders by them.
mkdir /run/netns/.mpi
export OMPI_MCA_orte_tmpdir_base=/run/netns/.mpi
export OMPI_MCA_btl_tcp_if_include=10.77.0.0/24 OMPI_MCA_oob_tcp_if_include=10.77.0.0/24
export OMPI_MCA_plm_rsh_agent=$ON_HOST OMPI_MCA_plm_rsh_no_tree_spawn=1
export OMPI_MCA_hwloc_base_binding_policy=none
# Not by exec: the first process of a namespace ignores signals, and must collect its orphans.
"${@:2}" || exit
