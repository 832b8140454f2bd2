"""The tools that a model gets, and the guide's agent, which has no others."""

import json
import re

from conftest import ROOT
from stockade._backlog import MAX_CHARACTERS, Backlog

PATCH = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n"


def test_the_guides_agent_works_with_a_scripted_model(session, workspace):
    guide = (ROOT / "docs/guide/embed-it.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    example = {}
    exec(next(block for block in blocks if "def run_agent" in block), example)
    script = [
        ("write_file", {"path": "a", "content": "one\n"}, "wrote 4 bytes"),
        ("git", {"args": ["apply"], "stdin": PATCH}, "exit code 0"),
        ("bash", {"command": "cat a"}, "two"),
        ("read_file", {"path": ".env"}, "stockade allow"),
        ("bash", {"script": "ls"}, "unknown field"),
        ("browse", {}, "the tools are bash"),
    ]

    def model(*, system, tools, messages):
        assert str(workspace) in system and set(tools[0]) == {"name", "description", "input_schema"}
        turn = len(messages) // 2
        if turn:
            [result] = messages[-1]["content"]
            assert script[turn - 1][2] in result["content"] and result["is_error"] == (turn > 3)
        if turn == len(script):
            return [{"type": "text", "text": "done"}]
        name, arguments, _ = script[turn]
        return [{"type": "tool_use", "id": str(turn), "name": name, "input": arguments}]

    assert example["run_agent"](model, session, "go") == [{"type": "text", "text": "done"}]
    assert (workspace / "a").read_text() == "two\n"


async def test_a_tool_call_takes_json_text_and_goes_to_the_approver(async_client, workspace):
    verdicts = ["once", "deny"]
    session = await async_client.open(workspace, approver=lambda _: verdicts.pop(0))
    arguments = json.dumps({"command": "echo x >> made"})
    ran, denied = [await session.call_tool("bash", arguments) for _ in range(2)]
    assert ran["data"]["exit_code"] == 0 and denied["data"]["error"]["code"] == "not_approved"
    assert (workspace / "made").read_text() == "x\n"
    assert "not a JSON object" in (await session.call_tool("bash", arguments[:-3]))["text"]
    assert not (await session.call_tool("job_list"))["is_error"]


def test_a_slow_listener_loses_a_jobs_output_is_told_once_and_then_hears_more():
    heard, deferred = [], []
    backlog = Backlog(heard.append, deferred.append)
    output = {"session": "s", "run": "r", "kind": "stdout", "text": "x" * MAX_CHARACTERS}
    for _ in range(2):
        for _ in range(5):
            backlog.add(output)
        while deferred:
            deferred.pop(0)()
    assert [event["kind"] for event in heard] == ["stdout", "truncated"] * 2
