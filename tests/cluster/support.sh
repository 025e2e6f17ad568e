# shellcheck shell=bash
# What the cluster tests share. Each is started as SCRIPT TRAINER MPIRUN CASE [ARGUMENTS].
# shellcheck disable=SC2034  # The scripts that source this file use its variables.

trainer=$1
mpirun=$2
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
launch=$here/../../launch
invocation=("$(realpath "$0")" "$@")

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_hwloc_base_binding_policy=none CUDA_VISIBLE_DEVICES='' OMP_NUM_THREADS=1
[[ -n ${ON_HOST:-} ]] || export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo

skip() {
  echo "Skipped: $1"
  exit 77
}

fail() {
  echo "FAILED: $1"
  tail -n 30 -- ./*log* ./slurm-*.out 2>/dev/null
  exit 1
}

can_make_hosts() { unshare --net --mount --uts --pid --fork ip link add br0 type bridge 2>/dev/null; }

# Starts this test again, beside so many hosts.
need_hosts() {
  [[ -z ${ON_HOST:-} ]] || return 0
  can_make_hosts || skip "making network namespaces needs root and iproute2."
  exec "$here/on_hosts.sh" "$1" "${invocation[@]}"
}

# A folder whose name needs quoting, with a job that has every kind of state, and never ends.
enter_workspace() {
  workspace=$(mktemp --directory)
  trap 'clean_up' EXIT
  mkdir "$workspace/it's a \"job\""
  cd "$workspace/it's a \"job\"" || exit
  export TMPDIR=$workspace
  awk -v rows="${rows:-250}" 'BEGIN { srand(1); print "a,b,c,y"
    while (rows--) { a = rand(); b = rand(); print a "," b "," rand() "," (a > b) } }' >table.csv
  cat >job.yaml <<'JOB'
model:
  - Input: {shape: [3]}
  - Dense: {units: 16, activation: relu}
  - BatchNormalization
  - Dropout: {rate: 0.1}
  - Dense: {units: 1, activation: sigmoid}
data: table.csv
validation-split: 0.2
loss: binary_crossentropy
metrics: [accuracy]
batch-size: 8
callbacks: [{ReduceLROnPlateau: {patience: 3, factor: 0.9}}]
epochs: 100000000
JOB
}

# write_arrays FOLDER ROWS: unlike a small table, these are read from disk for each sample.
write_arrays() {
  local header="\x93NUMPY\x01\x00\x76\x00%-117s\n" start="{'descr': '|u1', 'fortran_order': False,"
  mkdir "$1"
  # shellcheck disable=SC2059
  {
    printf "$header" "$start 'shape': ($2, 3)}" >"$1/x.npy"
    printf "$header" "$start 'shape': ($2,)}" >"$1/y.npy"
  }
  head --bytes $((3 * $2)) table.csv | tr 0-9 "${3:-0-9}" >>"$1/x.npy"
  head --bytes "$2" table.csv | tr --complement 0-4 '\0' | tr 0-4 '\1' >>"$1/y.npy"
}

# use_arrays TRAINING_ROWS VALIDATION_ROWS
use_arrays() {
  write_arrays arrays "$1"
  write_arrays held-out "$2" A-J # Other bytes, so that these are other samples.
  sed -i 's/^data:.*/data: arrays/; s/^validation-split.*/validation: held-out/' job.yaml
}

clean_up() {
  local job
  # Ranks end by themselves once their mpirun is gone.
  for job in $(jobs -p); do kill -KILL "$job" 2>/dev/null || true; done
  wait 2>/dev/null || true
  rm -rf "$workspace"
}

# until_true SECONDS COMMAND...
until_true() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "waited in vain for: ${*:2}"
    sleep 0.05
  done
}

# Starts a launcher in the background as $job, and returns once it has saved.
start_until_saved() {
  : >log # The launcher would empty it too late, and the last one's lines could pass for its own.
  "$@" job.yaml --out run --resume >log 2>&1 &
  job=$!
  until_true 60 test -e run/last.h5
}

descendants() {
  local child
  for child in $(pgrep --parent "$1"); do
    echo "$child"
    descendants "$child"
  done
}

# The process of that rank, among those that this test has started.
process_of_rank() {
  local process
  for process in $(descendants $$) ${ON_HOST:+$(descendants 1)}; do
    [[ /proc/$process/exe -ef $trainer ]] &&
      grep --quiet --null-data --line-regexp "PMIX_RANK=$1" "/proc/$process/environ" 2>/dev/null &&
      echo "$process" && return
  done
  return 1
}

is_gone() { [[ ! -e /proc/$1/exe ]]; }

expect_exit() {
  local code=0
  until_true "${2:-60}" is_gone "$job"
  wait "$job" || code=$?
  # shellcheck disable=SC2053  # It is a pattern.
  [[ $code == $1 ]] || fail "the exit code is $code, and not $1."
}

expect_in() { grep --quiet --extended-regexp -- "$2" "$1" || fail "$1 lacks: $2"; }

summary() { sed -n "s/^  \"$1\": \"\?\([^\"]*[^\",]\)\"\?,\?$/\1/p" "${2:-run}/summary.json"; }

# The weights and the history of "run" against an unbroken run by this launcher.
expect_as_unbroken() {
  local folder
  "$@" job.yaml --out unbroken --overwrite --max-steps "$(summary steps)" >log-unbroken 2>&1 ||
    fail "the unbroken run failed."
  for folder in run unbroken; do
    "$trainer" export --model $folder/last.h5 --out $folder.safetensors 2>log-export ||
      fail "$folder/last.h5 cannot be read."
  done
  cmp run.safetensors unbroken.safetensors || fail "the weights differ from an unbroken run's."
  diff run/history.csv unbroken/history.csv || fail "the history differs from an unbroken run's."
}

# Goes on with "run" for a few epochs more than it has saved, and then compares it.
expect_exact_resume() {
  local steps=$((($(wc -l <run/history.csv) + 3) * 25))
  "$@" job.yaml --out run --resume --max-steps $steps >log-resume 2>&1 || fail "the resume failed."
  expect_in log-resume "Resuming from"
  expect_as_unbroken "$@"
}
