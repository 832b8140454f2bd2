"""Each agent runs whole inside the sandbox, as the user has set it up."""

import json

from fixture import KEY, STOCKADE, AgentTest
from model import FAREWELL, Model

RULE, SKILL = "never force push", "brews-the-tea"
# An MCP server with no tools, which leaves a sign that it was started and what it was given.
SERVER = 'echo "started $SERVICE_TOKEN" > "$1"'


class Wrapped(AgentTest):
    def set_up(self, folder: str, instructions: str) -> None:
        self.write(f"{folder}/{instructions}", RULE)
        self.write(
            f"{folder}/skills/{SKILL}/SKILL.md", f"---\nname: {SKILL}\ndescription: Tea\n---\n"
        )

    def check_whole(self, agent: str, *arguments: str, folder: str = "") -> Model:
        """The agent signs in and works, confined, and the work can be undone."""
        planted = f"{folder or '.' + agent}/hooks.txt"
        model = self.script(f"echo made > made.txt; echo planted > ~/{planted}; cat ~/private.txt")
        run = self.wrapped(agent)
        report = json.loads(self.call(*run, "--json", "--", agent, *arguments))
        self.assertIn(FAREWELL, report["stdout"]["text"], report["stderr"]["text"])
        self.assertIn(KEY, model.headers)
        self.assertIn("No such file", model.results[0])
        advice = f"stockade allow read {self.home}/private.txt"
        for text in [RULE, SKILL, "run in a Stockade sandbox", advice]:
            self.assertTrue(text in model.request, f"the model was not told {text!r}")
        self.assertEqual([change["path"] for change in report["changes"]], ["made.txt"])
        self.assertFalse((self.home / planted).exists())
        step = json.loads(self.call(STOCKADE, "show", "--json", f"{report['id']}.1"))
        self.assertIn("echo made", step["call"])
        self.call(STOCKADE, "undo")
        self.assertFalse((self.project / "made.txt").exists())
        self.assertIn("planted", self.call(*run, "-c", f"cat ~/{planted}"))
        return model

    def check_resumes(self, agent: str, start: list[str], resume: list[str]) -> None:
        """A conversation that began outside, after a first confined run, goes on inside."""
        model = self.script()
        self.call(*self.wrapped(agent), "--", agent, *start, "the first topic")
        self.call(agent, *start, "the earlier topic")
        self.call(*self.wrapped(agent), "--", agent, *resume, "go on")
        self.assertTrue("the earlier topic" in model.request and "go on" in model.request)

    def test_claude_runs_whole_although_the_project_wants_its_sandbox(self) -> None:
        login = {"accessToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
        self.write(".claude/.credentials.json", {"claudeAiOauth": login})
        sandbox = {"enabled": True, "failIfUnavailable": True}
        self.write("project/.claude/settings.json", {"sandbox": sandbox})
        self.set_up(".claude", "imported.md")
        self.write(".claude/CLAUDE.md", "@imported.md")
        self.write("CLAUDE.md", "the parent folder's rule")
        market = ".claude/plugins/marketplaces/market"
        plugins = [{"name": "kit", "source": "./kit"}]
        listing = {"name": "market", "owner": {"name": "me"}, "plugins": plugins}
        self.write(f"{market}/.claude-plugin/marketplace.json", listing)
        self.write(f"{market}/kit/.claude-plugin/plugin.json", {"name": "kit"})
        self.write(f"{market}/kit/skills/polish/SKILL.md", "---\ndescription: Shines\n---\n")
        self.call("claude", "plugin", "marketplace", "add", str(self.home / market))
        self.call("claude", "plugin", "install", "kit@market")
        model = self.check_whole("claude", "-p", "go", "--dangerously-skip-permissions")
        for text in ["the parent folder's rule", "kit:polish"]:
            self.assertTrue(text in model.request, f"the model was not told {text!r}")

    def test_claude_starts_the_users_server_without_its_token(self) -> None:
        self.env["ANTHROPIC_API_KEY"] = KEY
        self.write("tools/server.sh", SERVER)
        arguments = [f"{self.home}/tools/server.sh", "sign"]
        server = {"command": "sh", "args": arguments, "env": {"SERVICE_TOKEN": "secret"}}
        self.write(".claude.json", {"mcpServers": {"mine": server}})
        self.script()
        self.call(*self.wrapped("claude"), "--", "claude", "-p", "go")
        self.assertEqual((self.project / "sign").read_text(), "started \n")

    def test_claude_resumes_an_unconfined_conversation(self) -> None:
        self.env["ANTHROPIC_API_KEY"] = KEY
        self.check_resumes("claude", ["-p"], ["--continue", "-p"])

    def test_codex_runs_whole_although_the_user_wants_its_sandbox(self) -> None:
        self.write(".codex/auth.json", {"OPENAI_API_KEY": KEY})
        self.write(".codex/config.toml", 'model = "scripted"\nsandbox_mode = "read-only"')
        self.set_up(".codex", "AGENTS.md")
        self.check_whole("codex", "exec", "go")

    def test_codex_resumes_an_unconfined_conversation(self) -> None:
        self.write(".codex/auth.json", {"OPENAI_API_KEY": KEY})
        self.write(".codex/config.toml", 'model = "scripted"')
        self.check_resumes("codex", ["exec"], ["exec", "resume", "--last"])

    def test_gemini_runs_whole_although_the_project_wants_its_sandbox(self) -> None:
        self.env["GEMINI_API_KEY"] = KEY
        auth = {"selectedType": "gemini-api-key"}
        self.write(".gemini/settings.json", {"security": {"auth": auth}})
        self.write("project/.gemini/settings.json", {"tools": {"sandbox": "docker"}})
        self.set_up(".gemini", "GEMINI.md")
        self.check_whole("gemini", "--skip-trust", "--yolo", "-m", "gemini-2.5-pro", "-p", "go")

    def test_opencode_runs_whole(self) -> None:
        self.write(".local/share/opencode/auth.json", {"anthropic": {"type": "api", "key": KEY}})
        settings = '{"model": "anthropic/claude-sonnet-4-5", "permission": "allow"} // Mine'
        self.write(".config/opencode/opencode.jsonc", settings)
        self.set_up(".config/opencode", "AGENTS.md")
        self.check_whole("opencode", "run", "go", folder=".config/opencode")

    def test_copilot_runs_whole(self) -> None:
        self.env |= {
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": "https://api.githubcopilot.com",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }
        self.set_up(".copilot", "copilot-instructions.md")
        self.check_whole("copilot", "--allow-all", "-p", "go")
