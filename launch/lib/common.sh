# shellcheck shell=bash
# What every script here needs: where things are, and how to talk.
# shellcheck disable=SC2034  # The scripts that source this file use its variables.

launch_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
project_folder=$(dirname "$launch_folder")
build_folder=$project_folder/build
# Downloads live outside the checkout, so that every checkout shares them.
download_folder=${TRAINER_DOWNLOADS:-${XDG_DATA_HOME:-$HOME/.local/share}/trainer}

say() { printf '%s\n' "$@" >&2; }

fail() {
  say "error: $1" "${@:2}"
  exit 1
}

has_command() { command -v "$1" >/dev/null; }
