# shellcheck shell=bash
# Getting Zalando Research's Fashion-MNIST where Debian's package cannot be installed.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

fashion_mnist_url=${TRAINER_FASHION_MNIST_URL:-https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion}
fashion_mnist_files=({train,t10k}-{images-idx3,labels-idx1}-ubyte.gz)
# Of the four files' contents in that order, inflated: Debian compresses them afresh.
fashion_mnist_sha256=14410854cf7a289477dcfc7df3f8ec24741e281cdcc425ede0d9a748ca630214

holds_fashion_mnist() {
  [[ $(gzip --decompress --stdout "${fashion_mnist_files[@]/#/$1/}" 2>/dev/null | sha256sum) == \
    "$fashion_mnist_sha256"* ]]
}

# Fetching a package and unpacking it needs no root.
unpack_debians_fashion_mnist() {
  has_command apt-get && apt-get --quiet download dataset-fashion-mnist &&
    dpkg-deb --extract dataset-fashion-mnist_*.deb . && mv usr/share/datasets/fashion-mnist/* .
}

download_zalandos_fashion_mnist() {
  curl --fail --location --connect-timeout 20 --remote-name-all \
    "${fashion_mnist_files[@]/#/$fashion_mnist_url/}"
}

# Prints the folder that holds the data, after fetching it if need be.
ensure_fashion_mnist() {
  local own=$download_folder/fashion-mnist folder scratch
  for folder in "$debian_fashion_mnist" "$own"; do
    [[ ! -e $folder/${fashion_mnist_files[-1]} ]] || { echo "$folder" && return; }
  done

  scratch=$(mktemp --directory)
  if (cd "$scratch" && { unpack_debians_fashion_mnist || download_zalandos_fashion_mnist; }) >&2 &&
    holds_fashion_mnist "$scratch"; then
    mkdir -p "$own" && mv "${fashion_mnist_files[@]/#/$scratch/}" "$own"
  else
    say "Fashion-MNIST could not be fetched intact. Only the example needs it. Copy the four" \
      ".gz files from $fashion_mnist_url into $own."
  fi
  rm -rf "$scratch"
  echo "$own"
}
