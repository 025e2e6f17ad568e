#!/usr/bin/env bash
# download-weights.sh NAME [FOLDER]: fetches timm's weights NAME, such as resnet18.a1_in1k or
# resnet50.a1_in1k, from the Hugging Face hub into FOLDER/NAME.safetensors. HF_ENDPOINT names a
# mirror.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

if (($# < 1 || $# > 2)) || [[ ! $1 =~ ^[a-z][a-z0-9_.]*$ ]]; then
  fail "give the name of timm's weights, and perhaps a folder." \
    "For example: $0 resnet18.a1_in1k examples/fine-tune"
fi
name=${1%.safetensors}
folder=${2:-.}
file=$folder/$name.safetensors
endpoint=${HF_ENDPOINT:-https://huggingface.co}
url=${endpoint%/}/timm/$name/resolve/main/model.safetensors

# The header says where the last array ends. A login page or half a file does not end there.
is_whole() {
  local length end
  [[ $(head --bytes=9 "$1" | tail --bytes=5 | od -An -tx1) == " 00 00 00 00 7b" ]] || return
  length=$(od -An -N4 -tu4 "$1")
  end=$(head --bytes=$((8 + length)) "$1" | tr -d ' \n\0' |
    grep -aoE '"data_offsets":\[[0-9]+,[0-9]+' | cut -d, -f2 | sort -n | tail -n 1)
  [[ -n $end ]] && (($(stat --dereference --format=%s "$1") == 8 + length + end))
}

if [[ -e $file ]]; then
  is_whole "$file" || fail "$file exists, and is no whole .safetensors file." "Remove it first."
  say "$file is there already."
  exit
fi
has_command curl || fail "curl was not found." "Install it, or save $url as $file."

mkdir -p -- "$folder"
draft=$file.$$.part
trap 'rm -f -- "$draft"' EXIT
curl --fail --location --progress-bar --connect-timeout 20 --speed-time 60 --retry 2 \
  --output "$draft" --url "$url" ||
  fail "$url could not be fetched." \
    "Check the name and the network, or set HF_ENDPOINT to a mirror. Or fetch it on another" \
    "machine, and copy it to $file."
is_whole "$draft" ||
  fail "what came from $url is no whole .safetensors file." "Try again, or check your proxy."
mv -- "$draft" "$file"
say "Wrote $file"
