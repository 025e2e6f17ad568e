#!/usr/bin/env bash
# Many ranks and many steps. These take too long for every change: see docs/clusters.md.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

# many_ranks HOSTS: four ranks on each against one rank, after 20 steps.
many_ranks() {
  need_hosts "$1"
  rows=2000 enter_workspace
  # Wide enough for the gradients to be summed in parts.
  sed -i 's/units: 16/units: 2048/' job.yaml
  local flags=(job.yaml --optimizer sgd --batch-size 50 --max-steps 20) folder
  "$mpirun" -H "$(seq --separator , --format 'n%g:4' "$1")" "$trainer" "${flags[@]}" --out many >log 2>&1 ||
    fail "the run failed."
  "$trainer" "${flags[@]}" --out one 2>log-one
  for folder in many one; do
    "$trainer" predict --model $folder/last.h5 --data table.csv --out $folder.csv 2>log-predict
  done
  paste --delimiters , many.csv one.csv |
    awk -F, -v ranks=$((4 * $1)) 'NR > 1 { gap += ($(NF / 2) - $NF) ^ 2; size += $NF ^ 2 }
      END { print ranks " ranks differ from one by " sqrt(gap / size); exit !(gap < 1e-8 * size) }' ||
    fail "the results differ."
}

usage_of() { echo "$(awk '/^RssAnon/ { print $2 }' "/proc/$1/status") $(find "/proc/$1/fd" -mindepth 1 | wc -l)"; }
steps_done() { echo $(($(wc -l <run/history.csv) * 500)); }
has_steps() { (($(steps_done) > $1)); }

# many_steps STEPS: memory in KiB and open files, before and after so many steps. They count from
# the first verdict, as rank 0 takes room once for that and for the report.
many_steps() {
  local ranks early late rank
  rows=5000 enter_workspace
  start_until_saved "$mpirun" -np 2 "$trainer"
  ranks=("$(process_of_rank 0)" "$(process_of_rank 1)")
  until_true 600 grep --quiet "^Limited by" log
  until_true 600 has_steps $(($(steps_done) + $1 / 10))
  early=("$(usage_of "${ranks[0]}")" "$(usage_of "${ranks[1]}")")
  until_true 3600 has_steps $(($(steps_done) + $1))
  for rank in 0 1; do
    late=$(usage_of "${ranks[rank]}")
    echo "Rank $rank: ${early[rank]}, and then $late"
    # A save in progress holds a file or two.
    ((${late% *} < ${early[rank]% *} + 1024 && ${late#* } <= ${early[rank]#* } + 2)) ||
      fail "rank $rank has grown."
  done
}

"${@:3}"
