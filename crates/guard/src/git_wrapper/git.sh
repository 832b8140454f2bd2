#!/bin/bash -p
# Stockade's `git`, where a repository's config file is read-only. A subcommand that may write it
# gets a copy, in a folder whose other names lead to the real ones. Stockade then takes the safe
# changes from the copy.

shopt -s nullglob extglob
self=${BASH_SOURCE[0]}
[ "${0##*/}" = git ] || self=$(readlink "$self")
# A git that comes earlier on the PATH may be another wrapper, which has called this one.
git=/usr/bin/git is_later=
while IFS= read -r found; do
    if [ "$found" -ef "$self" ]; then
        is_later=1
    elif [ -n "$is_later" ]; then
        git=$found && break
    fi
done < <(type -aP git)

# A hook or a filter of a wrapped git must not inherit the copy.
if [ -n "$STOCKADE_GIT_COPY" ]; then
    [ "$GIT_COMMON_DIR" != "$STOCKADE_GIT_COPY" ] || unset GIT_COMMON_DIR
    added="'gc.auto'='0' 'maintenance.auto'='false' 'core.hooksPath'="
    GIT_CONFIG_PARAMETERS=${GIT_CONFIG_PARAMETERS%"$added"*}
    unset STOCKADE_GIT_COPY
fi
if [ "${0##*/}" != git ]; then
    hook=$("$git" rev-parse --git-path hooks)/${0##*/}
    [ ! -x "$hook" ] || exec "$hook" "$@"
    exit 0
fi

all=("$@") options=()
while [[ $1 == -* && $# -gt 1 ]]; do
    case $1 in
        -C | -c | --git-dir | --work-tree | --namespace | --config-env | --attr-source) options+=("$1") && shift ;;
    esac
    options+=("$1") && shift
done
case "$1 $2" in
    "config --get"* | "config get" | "config -l" | "config --list" | "config list" | "remote " | "remote get-url" | \
        "branch " | "branch --show-current" | "checkout --" | "submodule foreach") false ;;
    config\ * | remote\ * | branch\ * | push\ * | checkout\ * | switch\ * | submodule\ * | "lfs install") ;;
    fetch\ * | pull\ *) [[ " $* " == *" --set-upstream "* ]] ;;
    *) false ;;
esac && common=$("$git" "${options[@]}" rev-parse --path-format=absolute --git-common-dir 2> /dev/null) ||
    exec "$git" "${all[@]}"

# This is git's own client for a Unix socket. It sends its input, and prints the reply.
ask() {
    { printf '\0%s\0' "$common"; "$@"; } | "$git" credential-cache --socket "$STOCKADE_GIT_SOCKET" get
}
top=$(mktemp -d "${TMPDIR:-/tmp}/git.XXXXXX") || exit
trap 'rm -rf "$top"' EXIT
copy=$top/.git
ask true > "$top/.git-before"
if [ ! -s "$top/.git-before" ]; then
    rm -rf "$top"
    exec "$git" "${all[@]}"
fi

mkdir "$copy" "$top/.git-hooks" && cp "$top/.git-before" "$copy/config" || exit
ln -s "$common"/!(config|config.lock) "$copy" || exit
for name in packed-refs shallow; do
    [ -L "$copy/$name" ] || ln -s "$common/$name" "$copy"
done
# An include's path may start with `..`.
! grep -qi '^[[:space:]]*\[include' "$copy/config" || ln -s "${common%/*}"/{*,.!(|.|git)} "$top"

if [ "$1" != config ] && [ "$1" != lfs ]; then
    hooks=$("$git" "${options[@]}" rev-parse --path-format=absolute --git-path hooks)
    for name in pre-push post-checkout post-index-change reference-transaction; do
        [ ! -x "$hooks/$name" ] || ln -s "$self" "$top/.git-hooks/$name"
    done
    # Work in the background would outlast the copy.
    options+=(-c gc.auto=0 -c maintenance.auto=false -c "core.hooksPath=$top/.git-hooks")
fi
STOCKADE_GIT_COPY=$copy GIT_COMMON_DIR=$copy "$git" "${options[@]}" "$@"
status=$?

# Git may have made a name, or replaced a link.
for path in "$copy"/!(config); do
    [ -L "$path" ] || cp -R "$path" "$common" || status=1
done
if ! cmp -s "$top/.git-before" "$copy/config"; then
    both() { cat "$top/.git-before" && printf '\0' && cat "$copy/config"; }
    reply=$(ask both)
    case $reply in
        kept) ;;
        dropped*) echo "stockade: not a safe git setting, so it was dropped:${reply#dropped}" >&2 ;;
        *) echo "stockade: cannot change $common/config: ${reply:-no answer}" >&2 && status=1 ;;
    esac
fi
exit $status
