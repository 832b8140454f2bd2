"""A user works with a wrapped agent on its own screen, and never restarts it."""

import re
import shlex

from fixture import KEY, PRIVATE, STOCKADE, AgentTest
from model import GREETING, SITE, Model
from terminal import Terminal

FETCH = f"curl -sS https://{SITE}/ -o page.txt"
COPY = "cp -R ~/notes/. ."


class Interactive(AgentTest):
    def terminal(self, *argv: str) -> Terminal:
        sockets = len(list(self.root.glob("tmux-*")))
        terminal = Terminal(self.root / f"tmux-{sockets}", self.project, self.env, list(argv))
        self.addCleanup(terminal.close)
        return terminal

    def type_elsewhere(self, line: str) -> None:
        self.terminal(STOCKADE, *shlex.split(line)[1:]).wait_for("ended with 0")

    def turn(self, agent: Terminal, model: Model, prompt: str, *commands: str) -> None:
        model.commands += commands
        agent.enter(prompt)
        agent.wait_for(model.farewell())

    def check_day(self, name: str, ready: str, *arguments: str) -> None:
        self.write("notes/plan.txt", PRIVATE)
        model = self.script()
        agent = self.terminal(*self.wrapped(name), "--", name, *arguments)
        agent.wait_for(ready)

        self.turn(agent, model, "fetch the page and the plan", FETCH, COPY)
        self.assertEqual(list(self.project.glob("p*.txt")), [])
        self.assertIn("run in a Stockade sandbox", model.request)
        advice = re.findall(r"can allow it with: (stockade allow [^\\]*)", model.request)
        advice = [line for line in advice if SITE in line or "/notes" in line]
        self.assertEqual([line.split()[2] for line in advice], ["host", "read"])

        # The name has no address but this one, which stands in for DNS.
        for line in [f"stockade allow address {SITE}=127.0.0.1", *advice]:
            self.type_elsewhere(line)
        self.turn(agent, model, "both are allowed now", FETCH, COPY)
        self.assertEqual((self.project / "page.txt").read_text(), GREETING)
        self.assertEqual((self.project / "plan.txt").read_text(), PRIVATE)

        self.type_elsewhere("stockade undo")
        self.assertEqual(list(self.project.glob("p*.txt")), [self.project / "page.txt"])
        self.turn(agent, model, "see what is left", "echo left: p*.txt")
        self.assertIn("left: page.txt", model.results[-1])
        self.assertNotIn("plan.txt", model.results[-1])

    def set_up_claude(self) -> None:
        login = {"accessToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
        self.write(".claude/.credentials.json", {"claudeAiOauth": login})
        projects = {str(self.project): {"hasTrustDialogAccepted": True}}
        self.write(".claude.json", {"hasCompletedOnboarding": True, "projects": projects})
        status = {"type": "command", "command": "sh ~/.claude/status.sh"}
        self.write(".claude/settings.json", {"statusLine": status})
        self.write(".claude/status.sh", "echo my status line")
        self.write(".claude/skills/deploy/.env", "TOKEN=a1b2c3")

    def test_claude_is_refused_allowed_and_undone(self) -> None:
        self.set_up_claude()
        flags = ["--dangerously-skip-permissions"]
        self.write(
            "project/.claude/settings.local.json", {"skipDangerousModePermissionPrompt": True}
        )
        self.check_day("claude", "my status line", *flags)

    def test_codex_is_refused_allowed_and_undone(self) -> None:
        self.write(".codex/auth.json", {"OPENAI_API_KEY": KEY})
        trust = f'[projects."{self.project}"]\ntrust_level = "trusted"'
        self.write(".codex/config.toml", f'model = "scripted"\n{trust}')
        self.check_day("codex", "scripted")

    def test_claude_does_not_ask_again_in_the_next_run(self) -> None:
        self.set_up_claude()
        model = self.script()
        run = [*self.wrapped("claude"), "--", "claude", "--permission-mode", "default"]
        agent = self.terminal(*run)
        agent.wait_for("my status line")
        agent.wait_for("runs without ~/.claude/skills/deploy/.env")
        model.commands.append("git init made")
        agent.enter("make a repository")
        agent.wait_for("t ask again")
        agent.wait_for("❯ 2.", pressing="Up")
        agent.press("Enter")
        agent.wait_for(model.farewell())
        agent.enter("/exit")
        agent.wait_for("ended with 0")
        self.assertEqual(list(self.project.glob(".claude/settings*")), [])
        self.call("rm", "-r", "made")
        self.env["ANTHROPIC_API_KEY"] = KEY
        self.call(*run[run.index("claude", 4) :], "-p", "go")
        self.assertFalse((self.project / "made").exists())
        self.call(*run, "-p", "go")
        self.assertTrue((self.project / "made").exists())
