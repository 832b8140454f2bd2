"""Each agent runs whole inside the sandbox."""

import json

from fixture import KEY, STOCKADE, AgentTest
from model import FAREWELL


class Wrapped(AgentTest):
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
