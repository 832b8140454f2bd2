"""Frameworks can name the user to run as, and a sandbox has only yours."""

import os
import pwd
from contextlib import suppress


def is_own_user(user: str | None) -> bool:
    if user is None or user == str(os.geteuid()):
        return True
    with suppress(KeyError):
        return pwd.getpwnam(user).pw_uid == os.geteuid()
    return False
