"""Each agent runs unconfined, and its hook confines its shell calls."""

from fixture import KEY, STOCKADE, AgentTest


class Hooks(AgentTest):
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
