#!/usr/bin/env bash
# Follows the tutorial, whose path is the third argument, by the language of each code block:
#
#   sh      is run in this shell
#   python  is run by KERAS_PYTHON (default: python3)
#   yaml    is saved as job.yaml
#   text    has lines that the block before it must have printed, with any numbers
#
# The section on SLURM needs slurm-wlm and root, and the Python needs Keras 3 and Pillow. Without
# them, the test leaves those steps out, as a reader would, and says so.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
source "$(dirname "${BASH_SOURCE[0]}")/slurm.sh"
page=$3
python=${KERAS_PYTHON:-python3}
if has_slurm && can_make_hosts; then need_hosts 2; fi
enter_workspace
output=$workspace/output

has_keras() {
  "$python" -c 'import importlib.metadata as m, PIL; assert int(m.version("keras")[0]) >= 3' 2>/dev/null
}

# The nodes' GPUs are only names. The reader waits for the job, and so does this.
sbatch() {
  id=$(command sbatch --parsable "$@" --device cpu) || return
  (until_true 60 is_in_state COMPLETED && expect_in "slurm-$id.out" "Rank 3 of 4: host n2")
}

without_numbers() { sed --regexp-extended 's/[0-9]+([.,][0-9]+)*/N/g; s/ +/ /g'; }

expect_printed() {
  local missing
  missing=$(without_numbers <<<"$1" | grep --invert-match --fixed-strings --line-regexp \
    --regexp ... --file <(without_numbers <"$output"))
  [[ -z $missing ]] || ! echo "These lines were not printed: $missing"
}

# can_follow SECTION LANGUAGE
can_follow() {
  case $1:$2 in
    *SLURM*) [[ -n ${ON_HOST:-} ]] ;;
    *:python | *Keras*:text) has_keras ;;
  esac
}

run_commands() {
  local line
  while read -r line; do eval "$line" </dev/null || return; done <<<"$1"
}

# follow_block SECTION LANGUAGE CODE
follow_block() {
  can_follow "$1" "$2" || { echo "Left out: a $2 block of '$1'" && return; }
  case $2 in
    sh) run_commands "$3" &>"$output" ;;
    python) "$python" -c "$3" &>"$output" ;;
    yaml) echo "$3" >job.yaml ;;
    text) expect_printed "$3" ;;
  esac || fail "a $2 block of '$1' failed, after this output: $(<"$output")"
}

follow_page() {
  local lines line section language code is_in_block=false
  mapfile -t lines <"$page"
  for line in "${lines[@]}"; do
    case $is_in_block:$line in
      'false:## '*) section=${line#'## '} ;;
      'false:```'*) is_in_block=true language=${line#'```'} code= ;;
      'true:```') is_in_block=false && follow_block "$section" "$language" "${code%$'\n'}" ;;
      true:*) code+=$line$'\n' ;;
    esac
  done
}

# score RUN COLUMN: its value after epoch 20.
score() {
  awk -F, -v name="$2" 'NR == 1 { while ($++column != name && column < NF); } NR == 21 { print $column }' \
    "$1/history.csv"
}

expect_true() { awk "BEGIN { exit !($1) }" || fail "this is not true: $1"; }

# The workspace stands for a checkout that has been built.
ln --symbolic "$(dirname "$trainer")" build
ln --symbolic "$launch" "$launch/../examples" .
[[ -z ${ON_HOST:-} ]] || start_slurm
follow_page

expect_true "$(score one-rank val_Dice) > 0.9"
expect_true "($(score one-rank val_loss) / $(score run val_loss) - 1) ^ 2 < 0.02 ^ 2"
for file in run/{report.html,best.keras} predicted/4{1,2,3}.png unet.onnx; do
  [[ -s $file ]] || fail "$file was not written."
done
