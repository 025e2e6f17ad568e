#!/bin/sh
# fail_on_warnings.sh COMPILER...: as -Werror, but with the compiler's arguments unchanged. So
# ccache serves the objects of a lenient build, and repeats the warnings that came with them.
messages=$("$@" 2>&1)
status=$?
[ -z "$messages" ] || printf '%s\n' "$messages" >&2
if [ "$status" -eq 0 ] && printf '%s\n' "$messages" | grep -q -E 'warning( ?:| #)'; then
  echo "error: TRAINER_WERROR is ON, so warnings are errors." >&2
  exit 1
fi
exit "$status"
