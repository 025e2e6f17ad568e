# shellcheck shell=bash
# Installing PyPI's packages, which only the tests, the linters and building the wheel need.

# ensure_python_environment FOLDER REQUIREMENTS: does nothing if it was made from the same file.
ensure_python_environment() {
  local folder=$1 requirements=$2
  cmp --silent "$requirements" "$folder/requirements.txt" && return
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv || return
  /usr/bin/python3 -m venv --clear "$folder" &&
    "$folder/bin/pip" install --quiet --requirement "$requirements" &&
    cp "$requirements" "$folder/requirements.txt"
}
