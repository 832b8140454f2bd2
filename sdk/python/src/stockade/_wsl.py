"""On Windows the server runs in WSL, and translates the paths."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

IS_WINDOWS = sys.platform == "win32"


def command(has_options: bool) -> list[str]:
    # A bare name is looked for in the current folder first, where a command may have put one.
    root = os.environ.get("SYSTEMROOT")
    wsl = os.path.join(root, "System32", "wsl.exe") if root else "wsl.exe"
    chosen = os.environ.get("STOCKADE_BINARY")
    # Otherwise a shell would read the caller's words.
    verbatim = ["--exec"] if chosen or has_options else []
    return [wsl, *verbatim, chosen or "stockade", "serve"]


def environment(
    argv: Sequence[str | os.PathLike[str]], env: Mapping[str, str] | None
) -> Mapping[str, str] | None:
    """Has a server behind `wsl.exe` take and give Windows' paths."""
    if PureWindowsPath(argv[0]).stem.lower() != "wsl":
        return env
    env = os.environ if env is None else env
    # Only what this lists reaches Linux, and `/p` makes a Linux path of a value.
    shared = ":".join(filter(None, ["STOCKADE_PATHS:STOCKADE_DRIVE/p", env.get("WSLENV")]))
    asked = {"WSLENV": shared, "STOCKADE_PATHS": "windows", "STOCKADE_DRIVE": "C:\\"}
    # Its own errors would be in UTF-16.
    return {**env, **asked, "WSL_UTF8": "1"}


def local_name(path: str) -> str:
    """A relative path of Linux's, in which on Windows no name becomes a separator or a drive."""
    forbidden = [*range(1, 32), *b'"*:<>?\\|'] if IS_WINDOWS else []
    # WSL shows them in the same way.
    return path.translate({it: 0xF000 + it for it in forbidden})
