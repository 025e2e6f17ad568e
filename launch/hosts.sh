#!/usr/bin/env bash
# Trains on several hosts without a scheduler. After a failure it goes on from the last checkpoint,
# on the hosts that still answer. The first argument has each host's ranks; the rest go to trainer:
#
#   launch/hosts.sh n1:2,n2:2,n3:4 job.yaml --epochs 20
#
# Every host must have the program, the data and the run's folder under the same paths.
#
# TRAINER_PROGRAM   the program (default: the one built or installed with this script)
# TRAINER_OUT       the run's folder, like --out (default: the job file's out, or a new one in runs/)
# TRAINER_RESTARTS  how often to try again after a failure (default: 3)
# TRAINER_SSH       what runs a command on a host (default: ssh)
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

readonly bad_input=2 interrupted=75
[[ ${1:-} =~ ^[[:alnum:]][[:alnum:]._@-]*:[0-9]+(,[[:alnum:]][[:alnum:]._@-]*:[0-9]+)*$ ]] ||
  fail "the first argument must list the hosts, each with its ranks." \
    "For example: launch/hosts.sh n1:2,n2:2 job.yaml"
IFS=, read -ra hosts <<<"$1"
shift
program=$(realpath "$(find_program)")
mpirun=$(find_mpirun "$program")
[[ ! $program -ef $build_folder/trainer ]] || use_build_environment
out=${TRAINER_OUT:-}
ssh=${TRAINER_SSH:-ssh}
arguments=()
while (($# > 0)); do
  case $1 in
    --out) out=${2:-$out} && shift ;;
    --out=*) out=${1#*=} ;;
    --resume) ;;
    *) arguments+=("$1") ;;
  esac
  shift || break
done
[[ -n $out ]] || out=$("$program" "${arguments[@]}" --print-out)
out=${out:-runs/$(date +%Y%m%d-%H%M%S)-$$}

# Prints those that answer. All are asked at once.
live_hosts() {
  local host asked=() i
  for host in "${hosts[@]}"; do
    timeout 10 "$ssh" "${host%:*}" true </dev/null >&2 &
    asked+=($!)
  done
  for i in "${!hosts[@]}"; do
    if wait "${asked[i]}"; then echo "${hosts[i]}"; else say "${hosts[i]%:*} does not answer."; fi
  done
}

heartbeat() { cat -- "$out/.lock" 2>/dev/null || true; }

# Returns once mpirun has ended. That waits for ever for a lost host, even when all ranks are gone.
supervise() {
  local beat='' heard=$SECONDS
  while kill -0 "$child" 2>/dev/null; do
    sleep 1 || true
    if [[ $(heartbeat) != "$beat" ]]; then
      beat=$(heartbeat) heard=$SECONDS
    elif ((SECONDS - heard >= 5)); then
      heard=$SECONDS
      if lost_a_host; then kill -KILL "$child" 2>/dev/null || true; fi
    fi
  done
}

lost_a_host() {
  local hosts
  IFS=, read -ra hosts <<<"$live"
  [[ $(live_hosts | paste --serial --delimiters ,) != "$live" ]]
}

child=
is_stopping=false
# mpirun would give the ranks only a second after SIGHUP, SIGINT or SIGTERM.
trap 'is_stopping=true; [[ -z $child ]] || kill -USR1 $child' HUP INT TERM USR1

for ((restarts = 0; ; ++restarts)); do
  live=$(live_hosts | paste --serial --delimiters ,)
  [[ -n $live ]] || fail "no host answers." "Check that '$ssh HOST true' works without a password."
  ! $is_stopping || exit $interrupted
  options=(--host "$live" --bind-to none --mca plm_rsh_agent "$ssh")
  ((EUID != 0)) || options+=(--allow-run-as-root)
  # In a session of its own, so that Ctrl-C reaches only this script.
  setsid "$mpirun" "${options[@]}" "$program" "${arguments[@]}" --out "$out" --resume &
  child=$!
  supervise
  code=0
  wait $child || code=$?
  child=

  ((code != 0 && code != bad_input && code != interrupted)) && ! $is_stopping || exit $code
  ((restarts < ${TRAINER_RESTARTS:-3})) || fail "giving up after $restarts restarts."
  say "The job failed with exit code $code. It starts again from its last checkpoint."
done
