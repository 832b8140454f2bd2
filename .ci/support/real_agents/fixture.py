"""The real coding agents, each in a home folder of its own with a made-up login."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from model import Json, Model

STOCKADE = os.environ["STOCKADE_BINARY"]
KEY = "made-up-key"
PASSED = ["STOCKADE_ISOLATION"]
PRIVATE = "the user's own"


class AgentTest(unittest.TestCase):
    def setUp(self) -> None:
        # A named session outlasts its test, and may make its state folder again meanwhile.
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.root = Path(self.enterContext(folder)).resolve()
        self.home = self.root / "home"
        self.project = self.home / "project"
        self.write("private.txt", PRIVATE)
        self.write("project/README.md", "demo")
        path = f"{os.environ['AGENTS_PREFIX']}/bin:{os.environ['PATH']}"
        self.env = {"HOME": str(self.home), "PATH": path, "SHELL": "/bin/bash"}
        self.env |= {name: os.environ[name] for name in PASSED if name in os.environ}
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

    def wrapped(self, agent: str) -> list[str]:
        """The start of a command line for `agent`, whose hosts all lead to the model."""
        run = [STOCKADE, "run", "--agent", agent]
        for rule in json.loads(self.call(STOCKADE, "policy", "--json", *run[2:]))["rules"]:
            if rule["effect"] == "host":
                run += ["--add-host", f"{rule['target'].split(':')[0]}=127.0.0.1"]
        self.assertIn("--add-host", run)
        return run
