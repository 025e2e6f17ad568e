# shellcheck shell=bash
# Asking about NVIDIA's cards and software. Nothing here changes anything.

# Prints one property of every card, a line each; nothing where no driver answers.
ask_cards() {
  local answer
  answer=$(nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null) || return 0
  [[ -z $answer ]] || echo "$answer"
}

visible_gpu_count() {
  local cards chosen
  mapfile -t cards < <(ask_cards name)
  if ((${#cards[@]} == 0)) || [[ ! -v CUDA_VISIBLE_DEVICES ]]; then
    echo "${#cards[@]}"
    return
  fi
  # CUDA reads the list up to the first entry that names no card, such as -1.
  local count=0 entry
  IFS=', ' read -ra chosen <<<"$CUDA_VISIBLE_DEVICES"
  for entry in "${chosen[@]}"; do
    [[ $entry =~ ^(GPU|MIG)- || ($entry =~ ^[0-9]+$ && $entry -lt ${#cards[@]}) ]] || break
    count=$((count + 1))
  done
  echo "$count"
}

# Prints TRAINER_CARDS for a build that is to run here, such as "86;90". Without cards it is the
# H100's, whose machine code the tests read, or empty where set-up was told of cards elsewhere.
cards_to_build_for() {
  local cards
  cards=$(capabilities | paste --serial --delimiters=';')
  [[ -n $cards || ${TRAINER_CUDA_VERSION:-none} != none ]] || cards=90
  echo "$cards"
}

# Such as 61, from the oldest on. Cards before Pascal are of no use, so they have no say.
capabilities() { ask_cards compute_cap | tr -d . | sort -n | awk '$1 + 0 >= 60 && !seen[$1]++'; }

oldest_capability() { capabilities | sed -n 1p; }

# Prints the newest CUDA that both the driver and the cards support: 13, 12 or none.
cuda_for_this_machine() {
  local driver oldest
  driver=$(ask_cards driver_version | sed -n '1s/\..*//p')
  if [[ -z $driver ]]; then
    echo none
    return
  fi
  if ((driver < 525)); then
    say "The NVIDIA driver ($driver) is too old: CUDA 12 needs 525 or newer. Building for CPUs."
    echo none
    return
  fi
  oldest=$(oldest_capability)
  if [[ -z $oldest ]]; then
    say "No card here has compute capability 6.0 or newer. Building for CPUs."
    echo none
  elif ((oldest < 75 || driver < 580)); then
    echo 12
  else
    echo 13
  fi
}

# Prints the path of the nvcc that CMake would take.
system_nvcc() {
  local nvcc
  for nvcc in "${CUDAToolkit_ROOT:-}/bin/nvcc" nvcc "${CUDA_PATH:-}/bin/nvcc" \
    /usr/local/cuda/bin/nvcc; do
    command -v "$nvcc" && return
  done
}

# find_header NAME TOOLKIT: looks where packages and environment modules put NVIDIA's headers.
find_header() {
  local folder header prefixes
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for folder in "$2" "$2"/targets/* "${prefixes[@]}" /usr /usr/local; do
    for header in "$folder/include/$1" "$folder/include/$(uname -m)-linux-gnu/$1"; do
      [[ ! -e $header ]] || { echo "$header" && return; }
    done
  done
  return 1
}

# cudnn_serves_the_cards VERSION_HEADER: the build needs 9.8, and 9.11 dropped all before Turing.
cudnn_serves_the_cards() {
  local oldest version
  oldest=$(oldest_capability)
  version=$(awk '$2 == "CUDNN_MAJOR" { major = $3 } $2 == "CUDNN_MINOR" { minor = $3 }
    END { print major * 100 + minor }' "$1")
  ((version >= 908 && (${oldest:-75} >= 75 || version < 911)))
}

# serves_blackwell CUDA NCCL_HEADER: from capability 10.0 on, cards need CUDA 12.8 and NCCL 2.26.
serves_blackwell() {
  local nccl
  nccl=$(awk '$2 == "NCCL_MAJOR" { major = $3 } $2 == "NCCL_MINOR" { minor = $3 }
    END { print major * 100 + minor }' "$2")
  (($1 >= 1208 && nccl >= 226))
}

# Whether a toolkit from version 12 up to the given one is there, with libraries for the cards.
system_has_cuda_up_to() {
  local nvcc version toolkit cudnn nccl newest
  nvcc=$(system_nvcc) || return
  [[ $("$nvcc" --version) =~ release\ ([0-9]+)\.([0-9]+) ]] || return
  ((BASH_REMATCH[1] >= 12 && BASH_REMATCH[1] <= $1)) || return
  version=$((BASH_REMATCH[1] * 100 + BASH_REMATCH[2]))
  toolkit=$(dirname "$(realpath "$nvcc")")/..
  find_header nvrtc.h "$toolkit" >/dev/null || return
  find_header cublasLt.h "$toolkit" >/dev/null || return
  cudnn=$(find_header cudnn_version.h "$toolkit") || return
  nccl=$(find_header nccl.h "$toolkit") || return
  newest=$(capabilities | tail --lines=1)
  ((${newest:-0} < 100)) || serves_blackwell "$version" "$nccl" || return
  cudnn_serves_the_cards "$cudnn"
}
