# Prints the shell's state in the sections that `dump.rs` reads. The traps have been printed.
if [[ ${!-} ]]; then
    __stockade_last=$!
    __stockade_job=${__stockade_earlier-0}
    while IFS=' ' \builtin read -r __stockade_a __stockade_b __stockade_c __stockade_d; do
        if [[ $__stockade_a == \[*\]* && $__stockade_b != *[!0-9]* ]]; then
            __stockade_jobs[++__stockade_job]=$__stockade_b
            __stockade_texts[__stockade_job]=$__stockade_d
        elif [[ $__stockade_b == '|' && $__stockade_a != *[!0-9]* ]]; then
            __stockade_jobs[__stockade_job]+=" $__stockade_a"
        fi
    done <<< "$(\builtin jobs -rl)"
fi
\builtin printf '\0%s\0' "$PWD"
\builtin umask
\builtin printf '\0'
\builtin declare -F
\builtin printf '\0'
\builtin declare -f
\builtin printf '\0'
\builtin alias -p
\builtin printf '\0'
\builtin dirs -l -p
\builtin printf '\0'
if ((BASH_VERSINFO > 3)); then \builtin declare -p; else \builtin declare -p $(\builtin compgen -v); fi
\builtin printf '\0.\0'
