"""Forks, through both clients and in the example."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from stockade import StockadeError

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/best_of_four.py"


def test_a_fork_is_kept_across_a_resume_and_then_applied_and_dropped(client, workspace):
    note = workspace / "note"
    note.write_text("real\n")
    with client.open(workspace, fork="a", approval="allow") as session:
        session.write("note", "forked\n")
    with client.open(id=session.id) as resumed:
        assert (resumed.fork["name"], resumed.read_text("note")) == ("a", "forked\n")
    assert "-real\n+forked\n" in client.diff_fork("a", workspace)["diff"]

    note.write_text("edited\n")
    assert client.apply_fork("a", workspace, dry_run=True)["conflicts"] == ["note"]
    with pytest.raises(StockadeError, match="note") as refused:
        client.apply_fork("a", workspace)
    assert (refused.value.code, note.read_text()) == ("conflict", "edited\n")
    client.apply_fork("a", workspace, markers=True)
    assert {"edited", "=======", "forked"} <= set(note.read_text().splitlines())
    client.drop_fork("a", workspace)
    assert client.forks(workspace) == []


async def test_tasks_start_from_one_fork_and_drop_their_own(async_client, workspace):
    (workspace / "note").write_text("prepared\n")
    await async_client.create_fork("base", workspace)
    (workspace / "note").write_text("later\n")

    async def attempt(name):
        opening = async_client.open(workspace, fork=name, fork_from="base", approval="allow")
        async with await opening as session:
            report = await session.exec(f"echo {name} >>note; cat note")
        await async_client.drop_fork(name, workspace, force=True)
        return report["stdout"]["text"]

    assert await asyncio.gather(*map(attempt, "abcd")) == [f"prepared\n{it}\n" for it in "abcd"]
    assert [it["name"] for it in await async_client.forks(workspace)] == ["base"]


def test_the_example_applies_the_best_of_four():
    ran = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    scores = [line for line in ran.stdout.splitlines() if line.endswith("tests pass")]
    assert scores == [
        "before: 0 of 4 tests pass",
        "lower: 1 of 4 tests pass",
        "replace: 2 of 4 tests pass",
        "regex: 4 of 4 tests pass",
        "split: 3 of 4 tests pass",
        "after: 4 of 4 tests pass",
    ]
    assert "applied regex: src/slug.py\n" in ran.stdout and "forks left: 0\n" in ran.stdout
