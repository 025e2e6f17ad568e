# shellcheck shell=bash
# Installing conda-forge's packages, which needs no root.

conda_advice=(
  "Put micromamba, mamba or conda on PATH, and run this again. None of them needs root:"
  "see https://conda-forge.org/download/, or on a cluster try 'module avail conda'."
)

find_conda() {
  local tool
  for tool in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    command -v "$tool" && return
  done
}

# Prints the dependencies that environment files list.
packages_in() {
  awk '/^[a-z]/ { section = $1 } section == "dependencies:" && $1 == "-" { print $2 }' "$@"
}

# ensure_conda_environment FOLDER PACKAGE...: does nothing if it was made from the same list.
# The packages go as arguments because only those mean the same to all three tools.
ensure_conda_environment() {
  local folder=$1 stamp=$1/.trainer-packages tool action=create
  shift
  [[ -e $stamp && $(<"$stamp") == "$*" ]] && return
  [[ $folder != *[[:space:]]* ]] ||
    fail "conda's compilers do not work in a path with spaces: $folder" \
      "Set TRAINER_DOWNLOADS to another folder."
  tool=$(find_conda) || fail "the packages must come from conda-forge." "${conda_advice[@]}"
  [[ ! -d $folder/conda-meta ]] || action=install
  "$tool" "$action" --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 ||
    fail "$tool could not install into $folder."
  echo "$*" >"$stamp"
}

# Prints the shell commands that make CMake build with the environment in a folder.
conda_build_settings() {
  printf 'export PATH=%q:"%s"\n' "$1/bin" "\$PATH"
  printf 'export %s=%q\n' CMAKE_PREFIX_PATH "$1" CC "$1/bin/gcc" CXX "$1/bin/g++"
  if [[ -x $1/bin/nvcc ]]; then
    printf 'export %s=%q\n' TRAINER_CUDA ON CUDAToolkit_ROOT "$1" CUDAHOSTCXX "$1/bin/g++"
  else
    # A toolkit elsewhere on the system may well refuse this compiler.
    echo 'export TRAINER_CUDA=OFF'
  fi
}
