#!/usr/bin/env bash
# TRAINER_WERROR fails on a warning, also on one that ccache only repeats. $1 is the compiler.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

strict=$project_folder/.cmake/fail_on_warnings.sh
compile=("$1" -Wall -c -o object.o)
! has_command ccache || compile=(ccache "${compile[@]}")
export CCACHE_DIR=$scratch/ccache LC_ALL=C
cd "$scratch"

echo 'int answer() { return 42; }' >clean.cpp
"$strict" "${compile[@]}" clean.cpp

echo 'void idle() { int unused; }' >untidy.cpp
"${compile[@]}" untidy.cpp 2>/dev/null
! messages=$("$strict" "${compile[@]}" untidy.cpp 2>&1) || fail "a warning has passed."
expect_in "$messages" "unused variable"

echo 'not C++' >broken.cpp
! "$strict" "${compile[@]}" broken.cpp 2>/dev/null || fail "an error has passed."
