# shellcheck shell=bash
# Installing Debian's and Ubuntu's packages.

# Prints those of the given packages that are not installed.
missing_packages() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == \
      installed* ]] || echo "$package"
  done
}

# Prints those of the given packages that apt's sources do not offer.
unavailable_packages() {
  local package
  for package in "$@"; do
    [[ $(LC_ALL=C apt-cache policy "$package") =~ Candidate:\ [0-9] ]] || echo "$package"
  done
}

# sudo may ask for a password only where somebody can type it.
can_be_root() {
  ((EUID == 0)) && return
  has_command sudo || return
  sudo --non-interactive true 2>/dev/null || { [[ -t 0 ]] && sudo --validate; }
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# A fresh cloud machine is often still busy with its own updates, hence the patience.
apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get --quiet --yes --option DPkg::Lock::Timeout=300 "$@"
}

# Ubuntu keeps Open MPI, oneDNN and HDF5 in "universe", which some images leave out.
enable_ubuntu_universe() {
  grep --quiet --no-messages ubuntu /etc/os-release && has_command add-apt-repository &&
    as_root add-apt-repository --yes universe
}

# Installs what is missing, and calls apt only then. Says why and returns 1 where apt cannot serve;
# ends the script where it could, but failed.
install_packages() {
  local missing unavailable
  if ! has_command apt-get; then
    say "This system has no apt."
    return 1
  fi
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  if ! can_be_root; then
    say "Without root or sudo, apt cannot install: ${missing[*]}"
    return 1
  fi

  apt_get update || say "Some of apt's sources did not answer. Going on with the others."
  [[ -z $(unavailable_packages "${missing[@]}") ]] || enable_ubuntu_universe || true
  mapfile -t unavailable < <(unavailable_packages "${missing[@]}")
  if ((${#unavailable[@]} > 0)); then
    say "apt does not offer: ${unavailable[*]} (on Ubuntu, enable 'universe')."
    return 1
  fi
  apt_get install --no-install-recommends "${missing[@]}" ||
    fail "apt could not install: ${missing[*]}"
}
