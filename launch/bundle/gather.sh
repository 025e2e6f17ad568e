#!/usr/bin/env bash
# gather.sh FOLDER BUILD [PROGRAM...]: fills a new folder with all that the bundle and the wheel hold.
#
#   bin/      a link to start.sh for each program, and gpu-check
#   libexec/  trainer, Open MPI's programs, and those given here
#   lib/      every library but glibc's and NVIDIA's, the modules, and MPI's plug-ins
#   share/    examples, benchmarks, launch scripts, docs and licences
set -euo pipefail
shopt -s nullglob
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"

bundle=$1
build=$2
programs=("${@:3}")
use_build_environment
mpi_programs=$(dirname "${MPIRUN:-$(command -v mpirun)}")

glibc='ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)\.so.*'
nvidia='lib(cuda|cudart|cublas|cublasLt|cudnn.*|nccl|nvrtc.*|nvJitLink)\.so.*'
# These need a fabric's own libraries and drivers. MPI keeps shared memory and TCP, and NCCL finds
# InfiniBand by itself.
unused_plugins='_(ucx|uct|ofi|openib|psm|psm2|romio321|flux)\.so$'

scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

open_mpi_path() { "$mpi_programs/ompi_info" --path "$1" --parsable | cut --delimiter=: --fields=3-; }

add_project() {
  "${CMAKE:-cmake}" --install "$build" --prefix "$bundle" >/dev/null
  mv "$bundle/bin" "$bundle/libexec"
  ((${#programs[@]} == 0)) || cp "${programs[@]}" "$bundle/libexec"
  if [[ -d $project_folder/tests/benchmarks ]]; then
    tar --create --directory "$project_folder/tests" --exclude __pycache__ benchmarks |
      tar --extract --directory "$bundle/share/trainer"
    cp "$launch_folder/gpu-check.sh" "$bundle/share/trainer/launch"
  fi
}

add_open_mpi() {
  local plugin pmix
  mkdir -p "$bundle"/{lib/openmpi,lib/pmix,share/openmpi}
  cp --dereference "$mpi_programs"/{mpirun,orted} "$bundle/libexec"
  cp "$(open_mpi_path pkgdatadir)"/help-*.txt "$bundle/share/openmpi"
  for plugin in "$(open_mpi_path pkglibdir)"/mca_*.so; do
    [[ $plugin =~ $unused_plugins ]] || cp "$plugin" "$bundle/lib/openmpi"
  done
  pmix=$(needed_libraries | grep '/libpmix\.so') || return 0
  for plugin in "$(dirname "$(realpath "$pmix")")"/pmix/*.so; do cp "$plugin" "$bundle/lib/pmix"; done
}

binaries() { find "$bundle/libexec" "$bundle/lib" -type f -print0; }

# Prints the paths of the libraries that the bundle's binaries load, directly or not.
needed_libraries() {
  local name path
  binaries | xargs --null ldd | sed -n 's/^\t\(.*\) => \(.*\)/\1 \2/p' | sed 's/ (0x.*//' |
    sort --unique | while read -r name path; do
    [[ ! $name =~ ^($glibc|$nvidia)$ ]] || continue
    [[ $path != "not found" ]] || fail "$name is needed, but was not found."
    echo "$path"
  done
}

add_libraries() {
  local library package
  needed_libraries >"$scratch/libraries"
  while IFS= read -r library; do
    cp --dereference "$library" "$bundle/lib"
    # Most licences ask to travel with the binary.
    package=$(dpkg-query --search "$(realpath "$library")" "$library" 2>/dev/null) || true
    package=${package%%:*}
    [[ ! -e /usr/share/doc/$package/copyright ]] ||
      install -D --mode=644 "/usr/share/doc/$package/copyright" "$bundle/share/licenses/$package"
  done <"$scratch/libraries"
}

# An RPATH, unlike a RUNPATH, goes before LD_LIBRARY_PATH: a cluster's own MPI cannot get in.
make_relocatable() {
  local file
  while IFS= read -r -d '' file; do
    strip --strip-unneeded "$file"
    patchelf --force-rpath --set-rpath \
      "\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundle/lib")" "$file"
  done < <(binaries)
}

add_entry_points() {
  local program module=$bundle/lib/trainer/libtrainer_cuda.so
  mkdir "$bundle/bin"
  for program in "$bundle"/libexec/*; do
    ln -s ../libexec/start.sh "$bundle/bin/$(basename "$program")"
  done
  # Not through start.sh, whose choice of NVIDIA's libraries must not reach PyTorch.
  ln -s ../share/trainer/launch/gpu-check.sh "$bundle/bin/gpu-check"
  cp "$launch_folder/bundle/start.sh" "$bundle/libexec"
  if [[ -e $module ]]; then
    patchelf --print-needed "$module" | grep '^libcudart' >"$bundle/lib/trainer/cuda-runtime"
  fi
}

has_command patchelf || fail "the bundle needs patchelf." "launch/setup.sh installs it."
[[ -x $mpi_programs/orted ]] ||
  fail "the bundle needs a build with Open MPI 4." "Build it on Debian 12, or Ubuntu 22.04 or 24.04."

add_project
add_open_mpi
add_libraries
make_relocatable
add_entry_points
