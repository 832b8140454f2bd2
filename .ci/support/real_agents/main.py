"""The real coding agents, each in a home folder of its own with a made-up login."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from model import FAREWELL, Json, Model

STOCKADE = os.environ["STOCKADE_BINARY"]
KEY = "made-up-key"
PRIVATE = "the user's own"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


class Agents(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.home = self.root / "home"
        self.project = self.home / "project"
        self.write("private.txt", PRIVATE)
        self.write("project/README.md", "demo")
        path = f"{os.environ['AGENTS_PREFIX']}/bin:{os.environ['PATH']}"
        self.env = {"HOME": str(self.home), "PATH": path, "SHELL": "/bin/bash"}
        self.call("git", "init", "-q")

    def write(self, name: str, content: str | Json) -> None:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def call(self, *argv: str) -> str:
        done = subprocess.run(
            argv,
            cwd=self.project,
            env=self.env,
            input="",
            capture_output=True,
            text=True,
            timeout=150,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def script(self, *commands: str) -> Model:
        model = self.enterContext(Model(self.root, list(commands)))
        self.addCleanup(model.shutdown)
        self.env["HTTPS_PROXY"] = f"http://127.0.0.1:{model.server_port}"
        self.env["SSL_CERT_FILE"] = self.env["NODE_EXTRA_CA_CERTS"] = str(self.root / "ca.crt")
        return model

    def check_whole(self, agent: str, *arguments: str) -> None:
        """The agent signs in and works, confined, and the work can be undone."""
        plant = f"echo planted > ~/.{agent}/hooks.txt"
        model = self.script(f"echo made > made.txt; {plant}; cat ~/private.txt")
        run = [STOCKADE, "run", "--json", "--agent", agent]
        for rule in json.loads(self.call(STOCKADE, "policy", *run[2:]))["rules"]:
            if rule["effect"] == "host":
                run += ["--add-host", f"{rule['target'].split(':')[0]}=127.0.0.1"]
        self.assertIn("--add-host", run)
        report = json.loads(self.call(*run, "--", agent, *arguments))
        self.assertIn(FAREWELL, report["stdout"]["text"])
        self.assertIn(KEY, model.headers)
        self.assertIn("No such file", model.results[0])
        self.assertEqual([change["path"] for change in report["changes"]], ["made.txt"])
        self.assertFalse((self.home / f".{agent}/hooks.txt").exists())
        step = json.loads(self.call(STOCKADE, "show", "--json", f"{report['id']}.1"))
        self.assertEqual("echo made" in step.get("call", ""), agent != "codex")
        self.call(STOCKADE, "undo")
        self.assertFalse((self.project / "made.txt").exists())
        self.assertIn("planted", self.call(*run, "-c", f"cat ~/.{agent}/hooks.txt"))

    def test_claude_runs_whole_although_the_project_wants_its_sandbox(self) -> None:
        login = {"accessToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
        self.write(".claude/.credentials.json", {"claudeAiOauth": login})
        sandbox = {"enabled": True, "failIfUnavailable": True}
        self.write("project/.claude/settings.json", {"sandbox": sandbox})
        self.check_whole("claude", "-p", "go", "--dangerously-skip-permissions")

    def test_codex_runs_whole_although_the_user_wants_its_sandbox(self) -> None:
        self.write(".codex/auth.json", {"OPENAI_API_KEY": KEY})
        self.write(".codex/config.toml", 'model = "scripted"\nsandbox_mode = "read-only"')
        self.check_whole("codex", "exec", "go")

    def test_gemini_runs_whole_although_the_project_wants_its_sandbox(self) -> None:
        self.env["GEMINI_API_KEY"] = KEY
        auth = {"selectedType": "gemini-api-key"}
        self.write(".gemini/settings.json", {"security": {"auth": auth}})
        self.write("project/.gemini/settings.json", {"tools": {"sandbox": "docker"}})
        self.check_whole("gemini", "--skip-trust", "--yolo", "-m", "gemini-2.5-pro", "-p", "go")

    def hooked(self, flags: str, *arguments: str) -> None:
        hook = {"type": "command", "command": f"{STOCKADE} hook claude {flags} || exit 2"}
        hooks = {"PreToolUse": [{"matcher": "Bash|Monitor", "hooks": [hook]}]}
        self.write(".claude/settings.json", {"hooks": hooks})
        self.env["ANTHROPIC_API_KEY"] = KEY
        self.call("claude", "-p", "go", "--permission-mode", "default", *arguments)

    def test_claudes_hook_confines_each_call_in_one_session(self) -> None:
        model = self.script(
            "echo 'one!' \"$((1+1))\" > /tmp/note", "cd /tmp; cat note ~/private.txt"
        )
        self.hooked("", "--allowedTools", "Bash")
        self.assertIn("one! 2", model.results[1])
        self.assertIn("private.txt: No such file", model.results[1])

    def test_claudes_hook_approves_only_when_told_to(self) -> None:
        self.script("touch made")
        self.hooked("")
        self.assertFalse((self.project / "made").exists())
        self.hooked("--approve")
        self.assertTrue((self.project / "made").exists())

    def test_claudes_hook_stops_the_call_on_an_error(self) -> None:
        model = self.script("touch made")
        self.hooked("--config missing.toml", "--allowedTools", "Bash")
        self.assertIn("missing.toml", model.results[0])
        self.assertFalse((self.project / "made").exists())


if __name__ == "__main__":
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    unittest.main(verbosity=2)
