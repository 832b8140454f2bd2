"""A terminal in a tmux server of the test's own."""

import shlex
import subprocess
import time
from pathlib import Path

# It only keeps a failure from hanging.
PATIENCE = 120


class Terminal:
    def __init__(self, socket: Path, cwd: Path, env: dict[str, str], argv: list[str]) -> None:
        self.tmux = ["tmux", "-u", "-S", str(socket), "-f", "/dev/null"]
        self.env = {**env, "LANG": "C.UTF-8"}
        # The shell keeps the last screen there to be read.
        script = f"{shlex.join(argv)}; echo ended with $?; read _"
        self.control("new-session", "-d", "-x", "200", "-y", "60", "-c", str(cwd), script)

    def control(self, *arguments: str) -> str:
        return subprocess.check_output([*self.tmux, *arguments], env=self.env, text=True)

    def close(self) -> None:
        self.control("kill-server")

    def screen(self) -> str:
        return self.control("capture-pane", "-p", "-J", "-S", "-")

    def wait_for(self, text: str, pressing: str | None = None) -> str:
        """With `pressing`, for a dialog that ignores the keys of its first moment."""
        deadline, last = time.monotonic() + PATIENCE, ""
        while text not in (screen := self.screen()):
            if time.monotonic() > deadline or "ended with" in screen:
                raise AssertionError(f"{text!r} is not on the screen:\n{screen}")
            if pressing and screen == last:
                self.press(pressing)
            last = screen
            time.sleep(0.1)
        return screen

    def press(self, key: str) -> None:
        self.control("send-keys", key)

    def enter(self, line: str) -> None:
        """As a paste, since agents take an Enter within fast typing for a line break."""
        self.control("set-buffer", line, ";", "paste-buffer", "-p")
        self.wait_for(line)
        self.press("Enter")
