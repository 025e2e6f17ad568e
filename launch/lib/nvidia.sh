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
  # Cards before Pascal are of no use with either version, so they have no say.
  oldest=$(ask_cards compute_cap | tr -d . | sort -n | awk '$1 + 0 >= 60 && !seen++')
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

# has_header NAME TOOLKIT: looks where packages and environment modules put NVIDIA's headers.
has_header() {
  local folder prefixes
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for folder in "$2" "$2"/targets/* "${prefixes[@]}" /usr /usr/local; do
    [[ -e $folder/include/$1 || -e $folder/include/$(uname -m)-linux-gnu/$1 ]] && return
  done
}

# Whether cuDNN, NCCL and a toolkit from version 12 up to the given one are installed.
system_has_cuda_up_to() {
  local nvcc toolkit
  nvcc=$(system_nvcc) || return
  [[ $("$nvcc" --version) =~ release\ ([0-9]+) ]] || return
  ((BASH_REMATCH[1] >= 12 && BASH_REMATCH[1] <= $1)) || return
  toolkit=$(dirname "$(realpath "$nvcc")")/..
  has_header cudnn.h "$toolkit" && has_header nccl.h "$toolkit"
}
