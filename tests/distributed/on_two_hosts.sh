#!/usr/bin/env bash
# Usage: on_two_hosts.sh MPIRUN ARGUMENTS...
#
# Runs mpirun beside two hosts, n1 and n2, which are network namespaces on a bridge with no route
# out. All of it lives in private namespaces, and so is gone when mpirun is.
set -euo pipefail

if [[ -z ${TWO_HOSTS_ISOLATED:-} ]]; then
  TWO_HOSTS_ISOLATED=1 exec unshare --net --mount "$0" "$@"
fi

mkdir -p /run/netns
mount -t tmpfs none /run/netns
ip link set lo up
ip link add br0 type bridge
ip address add 10.77.0.254/24 dev br0
ip link set br0 up
for i in 1 2; do
  ip netns add "n$i"
  ip link add "to-n$i" type veth peer name eth0 netns "n$i"
  ip link set "to-n$i" master br0 up
  ip -n "n$i" address add "10.77.0.$i/24" dev eth0
  ip -n "n$i" link set eth0 up
  ip -n "n$i" link set lo up
done

# Stands in for ssh. Open MPI tells hosts apart by name, so each gets its own.
agent=/run/netns/.agent
cat >"$agent" <<'AGENT'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
AGENT
chmod +x "$agent"

export OMPI_MCA_btl_tcp_if_include=10.77.0.0/24 OMPI_MCA_oob_tcp_if_include=10.77.0.0/24
exec "$1" --mca plm_rsh_agent "$agent" --mca plm_rsh_no_tree_spawn 1 --bind-to none "${@:2}"
