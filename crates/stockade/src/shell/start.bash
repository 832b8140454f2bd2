# Prints the state of a new bash unless that is known, has it printed again at the exit, and restores the shell's.
IFS= read -r -d '' __stockade_print <&213
IFS= read -r -d '' __stockade_restore <&213
IFS= read -r -d '' __stockade_2 <&213
shopt -s expand_aliases
[[ ${__stockade_known-} ]] || { trap -p; eval "$__stockade_print"; } >&213

# In a function, `trap -p` would leave out the DEBUG, ERR and RETURN traps.
__stockade_3='{
    \builtin trap -p >&213
    \builtin trap - DEBUG ERR RETURN
    \builtin set +eux
    \builtin eval "$__stockade_print" >&213
    __stockade_print=
} >&- 2>&-'
trap "$__stockade_3" EXIT
eval "$__stockade_restore"
