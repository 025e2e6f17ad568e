#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. Arguments go to ctest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

"$launch_folder/build.sh" -DTRAINER_TESTS=ON -DTRAINER_WERROR=ON
use_build_environment
exec ctest --test-dir "$build_folder" --output-on-failure --no-tests=error --parallel 2 "$@"
