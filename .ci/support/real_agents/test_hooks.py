"""Each agent runs unconfined, and its hook confines its shell calls and records its edits."""

import json
import re
import shutil

from fixture import KEY, STOCKADE, AgentTest
from model import Json, Model

# Each is given to the agent with no hook and with one. The fake `git` and `npm` print RAN.
COMMANDS = [
    "git push",
    "git fetch",
    "npm test",
    "npm publish",
    "npm test && git push origin",
    "npm test; git fetch",
    "npm test && npm publish",
    "npm test && npm test",
    "timeout 5 git push",
    "bash -c 'git push'",
    "npm test $(git push)",
    "npm test > out; git push",
    "npm publish 2> out",
    "npm publish $(echo a)",
]


def tool(name: str, arguments: Json | str) -> str:
    """A call of another tool than the shell, for `Editor`."""
    return "@" + json.dumps([name, arguments])


class Editor(Model):
    """Also asks for the calls that `tool` describes."""

    def next_command(self, results: list[Json]) -> str | None:
        command = super().next_command(results)
        self.tool = json.loads(command[1:]) if command and command.startswith("@") else None
        return command

    def anthropic(self, request: Json) -> list[Json]:
        self.tool = None
        events = super().anthropic(request)
        if self.tool:
            events[1]["content_block"]["name"] = self.tool[0]
            events[2]["delta"]["partial_json"] = json.dumps(self.tool[1])
        return events

    def openai(self, request: Json) -> list[Json]:
        for item in request["input"]:
            if item.get("type") == "custom_tool_call_output":
                item["type"] = "function_call_output"
        events = super().openai(request)
        if self.tool:
            call = {"type": "custom_tool_call", "name": self.tool[0], "input": self.tool[1]}
            events[1]["item"] = {**call, "call_id": events[1]["item"]["call_id"]}
        return events

    def google(self, request: Json) -> list[Json]:
        events = super().google(request)
        if self.tool:
            call = {"name": self.tool[0], "args": self.tool[1]}
            events[0]["candidates"][0]["content"]["parts"] = [{"functionCall": call}]
        return events


class HookTest(AgentTest):
    agent: str
    arguments: list[str]
    # What the model is told of a call that a rule denies.
    denied: str

    def install(self, *flags: str) -> None:
        self.call(STOCKADE, "hook", "install", self.agent, *flags)

    def converse(self, calls: list[str], *arguments: str) -> list[str]:
        model = self.script(*calls)
        model.__class__ = Editor
        self.call(self.agent, *self.arguments, *arguments)
        self.assertEqual(len(model.results), len(calls))
        return model.results

    def outcomes(self, *arguments: str) -> list[str]:
        """With nobody to answer it, a prompt ends as a refusal of another wording."""
        return [
            "ran" if "RAN" in result else "denied" if re.search(self.denied, result) else "asked"
            for result in self.converse(COMMANDS, *arguments)
        ]

    def check_rules(self, first: list[str], *modes: list[str]) -> None:
        """In each mode the hook changes no outcome. `first` is the first mode's first outcomes."""
        for name in ["git", "npm"]:
            cases = f'push|fetch|test|publish) echo RAN;; *) {shutil.which(name)} "$@"'
            self.write(f".local/bin/{name}", f"#!/bin/sh\ncase $1 in {cases};; esac\n")
            (self.home / ".local/bin" / name).chmod(0o755)
        self.env["PATH"] = f"{self.home}/.local/bin:{self.env['PATH']}"
        self.write(".bash_profile", f"PATH={self.env['PATH']}")
        plain = [self.outcomes(*mode) for mode in modes]
        self.assertEqual(plain[0][: len(first)], first)
        self.install()
        for mode, expected in zip(modes, plain, strict=True):
            pairs = zip(COMMANDS, expected, self.outcomes(*mode), strict=True)
            self.assertEqual([pair for pair in pairs if pair[1] != pair[2]], [], mode)

    def check_work(self, edits: list[str], *arguments: str) -> None:
        """The first edit changes the README, the second fails, and the third makes `new/file`."""
        self.install()
        calls = ["echo made | tee made > /tmp/note", *edits, "cat /tmp/note ~/private.txt"]
        last = self.converse(calls, *arguments)[-1]
        # An agent may read stdout and stderr in either order.
        self.assertIn("made", last)
        self.assertRegex(last, r"No such file.*stockade allow read")
        runs = json.loads(self.call(STOCKADE, "log", "--json"))
        changed = [run["changes"][-1]["path"] for run in reversed(runs)]
        self.assertEqual(changed, ["made", "README.md", "new/file"])
        self.assertIn("+edited", self.call(STOCKADE, "diff", runs[1]["id"]))
        for run in runs:
            self.call(STOCKADE, "undo", run["id"])
        self.assertEqual((self.project / "README.md").read_text(), "demo")
        self.assertFalse((self.project / "new").exists() or (self.project / "made").exists())

    def check_failures(self, scripts: list[str], *arguments: str) -> None:
        """No call runs when any of these scripts stands in for Stockade."""
        program = shutil.copy(STOCKADE, self.home / "stockade")
        self.call(str(program), "hook", "install", self.agent)
        for script in scripts:
            self.write("stockade", f"#!/bin/sh\n{script}\n")
            self.converse(["touch made"], *arguments)
            self.assertFalse((self.project / "made").exists(), script)


class ClaudeHook(HookTest):
    agent, arguments, denied = "claude", ["-p", "go"], "has been denied"
    prompts = ["--permission-mode", "default"]
    never_prompts = ["--dangerously-skip-permissions"]

    def setUp(self) -> None:
        super().setUp()
        self.env |= {"ANTHROPIC_API_KEY": KEY, "IS_SANDBOX": "1"}

    def write_rules(self) -> None:
        self.write(".claude/settings.json", {"permissions": {"allow": ["Bash(npm test *)"]}})
        self.write("project/.claude/settings.json", {"permissions": {"deny": ["Bash(git push:*)"]}})
        ask = {"permissions": {"ask": ["Bash(git fetch *)"]}}
        self.write("project/.claude/settings.local.json", ask)

    def test_rules_keep_their_meaning(self) -> None:
        self.write_rules()
        self.check_rules(["denied", "asked", "ran", "asked"], self.prompts, self.never_prompts)

    def test_approve_skips_only_the_prompts_that_no_rule_asks_for(self) -> None:
        self.write_rules()
        self.install("--approve")
        results = self.converse(["git push", "git fetch", "touch made"], *self.prompts)
        self.assertIn(self.denied, results[0])
        self.assertIn("haven't granted", results[1])
        self.assertTrue((self.project / "made").exists())

    def test_commands_are_confined_and_undone_with_the_edits(self) -> None:
        readme = {"file_path": str(self.project / "README.md")}
        edits = [
            tool("Read", readme),
            tool("Edit", {**readme, "old_string": "demo", "new_string": "edited"}),
            tool("Edit", {**readme, "old_string": "absent", "new_string": "other"}),
            tool("Write", {"file_path": str(self.project / "new/file"), "content": "new"}),
        ]
        self.check_work(edits, *self.never_prompts)

    def test_hook_that_fails_stops_the_call(self) -> None:
        self.check_failures(["exit 1", "echo '{\"hookSpecificOutput\": 5}'"], *self.never_prompts)


class CodexHook(HookTest):
    agent, arguments, denied = "codex", ["exec", "go"], "policy forbids"

    def setUp(self) -> None:
        super().setUp()
        self.write(".codex/auth.json", {"OPENAI_API_KEY": KEY})
        # Only a model that it knows gets `apply_patch`.
        self.write(".codex/config.toml", 'model = "gpt-5.5"\nsandbox_mode = "workspace-write"\n')

    def test_rules_keep_their_meaning(self) -> None:
        rules = {"git push": "forbidden", "git fetch": "prompt", "npm test": "allow"}
        lines = [f"prefix_rule(pattern={k.split()}, decision={v!r})" for k, v in rules.items()]
        self.write(".codex/rules/default.rules", "\n".join(lines))
        self.check_rules(["denied", "asked", "ran", "ran"], [])

    def test_rule_of_the_policy_makes_it_ask(self) -> None:
        self.write(".config/stockade/config.toml", "rules = [{command=['touch'], decision='ask'}]")
        self.install()
        self.assertIn("approval", self.converse(["touch made"])[0])
        self.assertFalse((self.project / "made").exists())

    def test_commands_are_confined_and_undone_with_the_edits(self) -> None:
        bodies = [
            "Update File: README.md\n@@\n-demo\n+edited",
            "Add File: ../planted\n+new",
            "Add File: new/file\n+new",
        ]
        patches = [f"*** Begin Patch\n*** {body}\n*** End Patch\n" for body in bodies]
        self.check_work([tool("apply_patch", patch) for patch in patches])
        self.assertFalse((self.home / "planted").exists())

    def test_hook_that_fails_stops_the_call(self) -> None:
        self.check_failures(["exit 1", "echo '{\"hookSpecificOutput\": 5}'"])


class GeminiHook(HookTest):
    agent, arguments = "gemini", ["--skip-trust", "-m", "gemini-2.5-pro", "-p", "go"]
    # With nobody to ask, it denies.
    denied = "denied by policy"

    def setUp(self) -> None:
        super().setUp()
        self.env["GEMINI_API_KEY"] = KEY
        auth = {"selectedType": "gemini-api-key"}
        self.write(".gemini/settings.json", {"security": {"auth": auth}})

    def test_rules_keep_their_meaning(self) -> None:
        rules = {"git push": "deny", "git fetch": "ask_user", "npm test": "allow"}
        rule = "[[rule]]\ntoolName='run_shell_command'\npriority=100\n"
        lines = [f"{rule}commandPrefix={k!r}\ndecision={v!r}" for k, v in rules.items()]
        self.write(".gemini/policies/own.toml", "\n".join(lines))
        self.check_rules(["denied", "denied", "ran", "denied"], [], ["--yolo"])

    def test_commands_are_confined_and_undone_with_the_edits(self) -> None:
        change = {"old_string": "demo", "new_string": "edited", "instruction": "edit"}
        edits = [
            tool("replace", {"file_path": "README.md", **change}),
            tool("replace", {"file_path": "absent", **change}),
            tool("write_file", {"file_path": "new/file", "content": "new"}),
        ]
        self.check_work(edits, "--yolo")

    def test_hook_that_fails_stops_the_call(self) -> None:
        self.check_failures(["kill -9 $$"], "--yolo")
