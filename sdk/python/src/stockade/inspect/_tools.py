"""The program that Inspect installs in a sandbox for `bash_session`, `text_editor` and the like.

It uses fixed names in /tmp and /var/tmp, which under basic isolation all samples would share.
"""

import os
import re

from inspect_ai.util._sandbox._cli import SANDBOX_CLI, SANDBOX_TOOLS_DIR

from .._users import own_ids

# Lends the second folder's name to the first while a program runs.
AS_FOLDER = """
own=$1 fixed=$2 && shift 2
rename() { [ ! -e "$1" ] || command -p mv -T -- "$1" "$2"; }
rename "$own" "$fixed" || exit
trap 'rename "$fixed" "$own"' EXIT
trap exit TERM
"$@"
"""


def variables(cmd: list[str], sample: str) -> dict[str, str]:
    """Its server listens in this folder, and a session's calls share the sockets in /tmp."""
    return {"INSPECT_SANDBOX_TOOLS_DIR": f"/tmp/inspect-{sample}"} if _runs_it(cmd) else {}


def is_edit(cmd: list[str], input: str | bytes | None) -> bool:
    is_request = _runs_it(cmd) and isinstance(input, str)
    return is_request and bool(re.search(r'"method":\s*"text_editor"', str(input)))


def under_own_names(
    cmd: list[str], input: str | bytes | None, sample: str
) -> tuple[list[str], str | bytes | None]:
    """The call with names of the sample's own. Edits must then run one at a time."""
    parent, name = os.path.split(SANDBOX_TOOLS_DIR)
    own = f"{name}-{sample}"
    if not _runs_it(cmd):
        # The script that installs and checks the program gets its folder in these two parts.
        pairs = zip(["", *cmd], cmd, strict=False)
        return [own if (before, it) == (parent, name) else it for before, it in pairs], input
    program = SANDBOX_CLI.replace(name, own)
    argv = [program, *cmd[1:]]
    if is_edit(cmd, input):
        # No setting moves the editor's history.
        history = f"/tmp/inspect-editor-{own_ids()[0]}"
        return ["/bin/sh", "-c", AS_FOLDER, "sh", f"{history}-{sample}", history, *argv], input
    # A request can have the server run the program, as the agent bridge's does.
    return argv, input.replace(SANDBOX_CLI, program) if isinstance(input, str) else input


def _runs_it(cmd: list[str]) -> bool:
    return cmd[:1] == [SANDBOX_CLI]
