#!/usr/bin/env python3
"""For tests: carries a command's stdio until ~/hang exists, and then drops every byte.

Like a cut cable, it tells neither side. The command's pipes stay open even if this is killed.
"""

import os
import subprocess
import sys
import threading
from pathlib import Path


def relay(source: int, target: int) -> None:
    while chunk := os.read(source, 1 << 16):
        while chunk and not (Path.home() / "hang").exists():
            chunk = chunk[os.write(target, chunk) :]
    os._exit(0)


def main() -> None:
    (its_input, inward), (outward, its_output) = os.pipe(), os.pipe()
    subprocess.Popen(sys.argv[1:], stdin=its_input, stdout=its_output, pass_fds=(inward, outward))
    threading.Thread(target=relay, args=(outward, 1)).start()
    relay(0, inward)


if __name__ == "__main__":
    main()
