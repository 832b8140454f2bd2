# The jobs of earlier calls are not this bash's children, so these stand in for its builtins.
__stockade_alive() { local pid; for pid; do \builtin kill -0 "$pid" 2>&- && return; done; return 1; }

# Sets `found` to the processes of the earlier job that a word such as %1 names. The caller declares it.
__stockade_find() {
    local job IFS=' '
    found=
    case $1 in
        % | %% | %+) \builtin jobs %% >&- 2>&- || found=${__stockade_jobs[__stockade_earlier]-} ;;
        %*[!0-9]*)
            for job in "${!__stockade_jobs[@]}"; do
                [[ ${__stockade_texts[job]} == "${1#%}"* ]] && found=${__stockade_jobs[job]}
            done ;;
        %*)
            found=${__stockade_jobs[10#${1#%}]-}
            ((10#${1#%} > __stockade_earlier)) && found=%$((10#${1#%} - __stockade_earlier)) ;;
    esac
    found=${found:-$1}
}

# Adds processes to `words` with their descendants, as a shell with job control would signal them.
__stockade_add() {
    local pid children
    for pid; do
        words+=("$pid")
        children=
        \builtin read -r children 2>&- < "/proc/$pid/task/$pid/children" || \builtin true
        __stockade_add $children
    done
}

kill() {
    local word found words=() IFS=' '
    for word; do
        __stockade_find "$word"
        if [[ $word == %* && $found != %* ]]; then __stockade_add $found; else words+=("$found"); fi
    done
    \builtin kill ${words[@]+"${words[@]}"}
}

jobs() {
    local job IFS=' '
    for job in "${!__stockade_jobs[@]}"; do
        __stockade_alive ${__stockade_jobs[job]} || continue
        case ${1-} in
            -*p*) \builtin echo "${__stockade_jobs[job]%% *}" ;;
            -*l*) \builtin echo "[$job]   ${__stockade_jobs[job]%% *} Running                 ${__stockade_texts[job]}" ;;
            '' | -r) \builtin echo "[$job]   Running                 ${__stockade_texts[job]}" ;;
        esac
    done
    \builtin jobs "$@"
}

wait() {
    local word found status=0 IFS=' '
    if (($# == 0)); then
        while __stockade_alive ${__stockade_jobs[*]-}; do \command sleep 0.05; done
    fi
    if [[ $# == 0 || $1 == -* ]]; then
        \builtin wait "$@"
        return
    fi
    for word; do
        __stockade_find "$word"
        if [[ " ${__stockade_jobs[*]-} " == *" $found "* ]]; then
            while __stockade_alive $found; do \command sleep 0.05; done
            \builtin echo "wait: $word has ended; an earlier call started it, so its exit code is unknown" >&2
            status=127
        else
            \builtin wait "$found" && status=0 || status=$?
        fi
    done
    return $status
}

__stockade_forget_ended() {
    local job IFS=' '
    __stockade_earlier=0
    for job in "${!__stockade_jobs[@]}"; do
        if __stockade_alive ${__stockade_jobs[job]}; then
            __stockade_earlier=$job
        else
            \builtin unset "__stockade_jobs[$job]" "__stockade_texts[$job]"
        fi
    done
}
__stockade_forget_ended
