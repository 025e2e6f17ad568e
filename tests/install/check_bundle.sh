#!/usr/bin/env bash
# Trains from build/trainer-bundle.tar.xz in a root file system that holds only glibc, a shell and
# three of its tools. Run it as root, after `cmake --build build --target bundle`.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

root=$scratch/root
bundle="/any folder/trainer-bundle"

make_bare_root() {
  local tools=(/bin/sh /usr/bin/{env,dirname,readlink}) glibc
  mapfile -t glibc < <(dpkg-query --listfiles "libc6:$(dpkg --print-architecture)" |
    grep -E '/(ld-linux[^/]*|lib[a-z]+)\.so\.[0-9]+$')
  mkdir -p "$root"/{tmp,etc,"any folder"}
  cp --dereference --parents "${tools[@]}" "${glibc[@]}" "$root"
  cp --recursive --parents "$debian_fashion_mnist" "$root"
  echo "root:x:0:0::/root:/bin/sh" >"$root/etc/passwd"
  tar --extract --file "$build_folder/trainer-bundle.tar.xz" --directory "$root/any folder"
}

# With an empty library for a driver, trainer gets as far as asking CUDA for its GPUs.
# expect_on_gpu MESSAGE [VARIABLE=VALUE...]
expect_on_gpu() {
  expect_in "$(in_root "$root" "${@:2}" "$bundle/bin/trainer" "$job" --device cuda 2>&1)" "$1"
}

# copy_nvidia_libraries PATTERN FOLDER
copy_nvidia_libraries() {
  mkdir -p "$root$2"
  ldd "$build_folder/libtrainer_cuda.so" | awk -v name="^lib($1)" '$1 ~ name { print $3 }' |
    xargs --no-run-if-empty cp --dereference --target-directory "$root$2"
}

make_bare_root
job=$bundle/share/trainer/examples/fashion-mnist/job.yaml

say "Training alone, and on two ranks."
expect_training 1 in_root "$root" "$bundle/bin/trainer" "$job" "${short_run[@]}"
expect_training 2 in_root "$root" "$bundle/bin/mpirun" --allow-run-as-root --oversubscribe -np 2 \
  "$bundle/bin/trainer" "$job" "${short_run[@]}"

if [[ -e $root$bundle/bin/gpu_tests ]]; then
  say "Starting the GPU tests."
  in_root "$root" "$bundle/bin/gpu_tests" --gtest_brief=1 | tail --lines=3
fi

if [[ -e $build_folder/libtrainer_cuda.so ]]; then
  mkdir -p "$root/usr/lib"
  cc -shared -x c /dev/null -o "$root/usr/lib/libcuda.so.1"
  expect_on_gpu "the CUDA libraries cannot be loaded"

  say "Finding NVIDIA's libraries in a Python environment."
  wheels=/venv/lib/python3.12/site-packages/nvidia
  for wheel in cudart cublas cudnn nccl nvrtc; do
    copy_nvidia_libraries "$wheel" "$wheels/$wheel/lib"
  done
  expect_on_gpu "the NVIDIA driver serves CUDA" VIRTUAL_ENV=/venv

  say "Finding them in a toolkit."
  mkdir -p "$root/usr/local/cuda/lib64"
  mv "$root$wheels"/*/lib/* "$root/usr/local/cuda/lib64"
  expect_on_gpu "the NVIDIA driver serves CUDA"
fi

say "Running gpu-check, which needs this machine's bash and Python."
CUDA_VISIBLE_DEVICES='' TORCH_PYTHON=false "$root$bundle/bin/gpu-check" "$scratch/report" 3 fashion >/dev/null ||
  fail "gpu-check failed:" "$(<"$scratch/report/report.txt")"
say "The bundle works."
