# shellcheck shell=bash
# What every script here needs: where things are, and how to talk.
# shellcheck disable=SC2034  # The scripts that source this file use its variables.

launch_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
project_folder=$(dirname "$launch_folder")
build_folder=$project_folder/build
# Downloads live outside the checkout, so that every checkout shares them.
download_folder=${TRAINER_DOWNLOADS:-${XDG_DATA_HOME:-~/.local/share}/trainer}
debian_fashion_mnist=/usr/share/datasets/fashion-mnist

say() { printf '%s\n' "$@" >&2; }

fail() {
  say "error: $1" "${@:2}"
  exit 1
}

has_command() { command -v "$1" >/dev/null; }

# Takes on what setup.sh recorded: nothing after apt, and the environment's paths after conda.
use_build_environment() {
  # shellcheck source=/dev/null
  [[ ! -e $build_folder/environment.sh ]] || source "$build_folder/environment.sh"
}

find_program() {
  local program
  for program in "${TRAINER_PROGRAM:-}" "$build_folder/trainer" \
    "$project_folder/../../bin/trainer" trainer; do
    command -v "$program" && return
  done
  fail "trainer was not found." "Build it with launch/build.sh, or set TRAINER_PROGRAM."
}

# The one that lies beside the program, as in a bundle, or else PATH's.
find_mpirun() { command -v "$(dirname "$1")/mpirun" || echo mpirun; }
