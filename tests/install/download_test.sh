#!/usr/bin/env bash
# launch/download-weights.sh leaves the whole file, or none.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

has_command curl || { say "Skipped: there is no curl." && exit 77; }

weights=$project_folder/tests/reference/timm/resnet18.safetensors
export HF_ENDPOINT=file://$scratch/hub/
folder="$scratch/my weights"

# publish NAME: standard input becomes that model's file on the hub.
publish() {
  mkdir -p "$scratch/hub/timm/$1/resolve/main"
  cat >"$scratch/hub/timm/$1/resolve/main/model.safetensors"
}

download() { "$launch_folder/download-weights.sh" "$1" "$folder" 2>&1; }

# expect_refusal NAME PART
expect_refusal() {
  local output
  ! output=$(download "$1") || fail "$1 was accepted."
  expect_in "$output" "$2"
}

publish whole <"$weights"
head --bytes=-100 "$weights" | publish cut
echo '<html>Please log in</html>' | publish page

expect_refusal absent "could not be fetched"
expect_refusal cut "no whole"
expect_refusal page "no whole"
expect_refusal ../whole "give the name"
[[ -z $(ls -A "$folder") ]] || fail "a failure left files:" "$(ls -A "$folder")"

expect_in "$(download whole)" "Wrote"
cmp "$weights" "$folder/whole.safetensors"
rm -r "$scratch/hub"
expect_in "$(download whole)" "there already"

echo mine >"$folder/cut.safetensors"
expect_refusal cut "Remove it first"
expect_in "$(<"$folder/cut.safetensors")" mine
