"""Frameworks can name the user to run as, and a sandbox has only yours."""

import os
import sys
from contextlib import suppress

if sys.platform == "win32":

    def own_ids() -> tuple[int, int]:
        raise NotImplementedError("this adapter makes its workspaces in Linux; run it inside WSL2")

    def _id_of(name: str) -> int:
        raise KeyError(name)

else:
    import pwd

    def own_ids() -> tuple[int, int]:
        """The user's and the group's."""
        return os.geteuid(), os.getegid()

    def _id_of(name: str) -> int:
        return pwd.getpwnam(name).pw_uid


def require_unix() -> None:
    own_ids()


def is_own_user(user: str | None) -> bool:
    if user is None or user == str(own_ids()[0]):
        return True
    with suppress(KeyError):
        return _id_of(user) == own_ids()[0]
    return False
