#!/usr/bin/env bash
# wheel.sh BUILD: writes the Python package's wheel into BUILD. The build target `wheel` runs it.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"
source "$launch_folder/lib/apt.sh"
source "$launch_folder/lib/python.sh"

python=$download_folder/wheel-python
ensure_python_environment "$python" /dev/null || fail "the wheel needs Python with venv and pip."
TRAINER_BUILD=$1 "$python/bin/pip" wheel --quiet --no-deps --wheel-dir "$1" "$project_folder/src/python"
say "Wrote $(echo "$1"/mpi_trainer-*.whl)."
