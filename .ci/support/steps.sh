# shellcheck shell=bash
# Sourced by .ci/run and .ci/full, to time their steps and to report every failure at the end.

# A file, so that a step in the background can add to it.
summary=$(mktemp)
trap 'rm -f "$summary"' EXIT

# step NAME PROGRAM [ARGUMENT]...
step() {
    local start=$SECONDS verdict=passed
    echo "== $1"
    "${@:2}" || verdict=FAILED
    printf '%s %5d s  %s\n' $verdict $((SECONDS - start)) "$1" | tee -a "$summary"
}

# Fails if any step has.
summarize() {
    printf '\n== %d s in all\n' $SECONDS
    cat "$summary"
    ! grep -q ^FAILED "$summary"
}
