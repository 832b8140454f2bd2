# One call of a lasting shell. This is put on one line, so that the script's lines count from 1.
# Descriptor 213 has the next three texts, and takes what `__stockade_print` prints.
IFS= read -r -d '' __stockade_print <&213;
IFS= read -r -d '' __stockade_restore <&213;
IFS= read -r -d '' __stockade_script <&213;
shopt -s expand_aliases;
{ trap -p; eval "$__stockade_print"; } >&213;
__stockade_save='{ \builtin trap -p >&213; \builtin trap - DEBUG ERR RETURN; \builtin set +eux;
    \builtin eval "$__stockade_print" >&213; } >&- 2>&-';
trap "$__stockade_save" EXIT;
eval "$__stockade_restore";
\builtin eval -- "$__stockade_script";
{ __stockade_status=$?; \builtin eval "$__stockade_save"; __stockade_print=; } >&- 2>&-;
\builtin exit "$__stockade_status"
