"""A command through each interface. Each function gives our time and the baseline's, in ms."""

import json
import shlex
import subprocess
import uuid
from collections.abc import Callable

from clients import Driver, Server
from harness import Argv, alternate, timed
from workspace import EDIT, Workspace

TRUE = ["/bin/sh", "-c", "true"]
AT_ONCE = 200


def run(at: Workspace, *flags: str) -> list[float]:
    ours = at.stockade("run", *flags, "-c", "true")
    return alternate(at.sample(ours), at.sample(at.bubblewrap("true")))


def serve(at: Workspace, first: Callable[[Server, str], object] = lambda *_: None) -> list[float]:
    with Server(at.harness, at.project) as server:
        session = server.open()

        def ours() -> float:
            first(server, session)
            return timed(lambda: server.exec(session, TRUE))

        return alternate(ours, at.sample(TRUE))


def after_host_edit(at: Workspace) -> list[float]:
    return serve(at, lambda *_: at.edit())


def after_tool_edit(at: Workspace) -> list[float]:
    unique = f"// {uuid.uuid4()}\n"
    at.edit(unique)
    edit = {"path": at.sources[0], "old": unique, "new": unique + EDIT}
    return serve(at, lambda server, session: server.call("fs.edit", session=session, **edit))


def jest(at: Workspace) -> list[float]:
    folder = next(it for it in (at.project / "commander", at.project) if it.exists())
    tests = ["node_modules/.bin/jest", "tests/help.[sv]"]
    bare = ["env", f"TMPDIR={at.harness.root}", *tests]
    return alternate(
        lambda: timed(lambda: at.harness.call(at.harness.stockade(*tests), folder)),
        lambda: timed(lambda: at.harness.call(bare, folder)),
        warm_ups=1,
    )


def driven(at: Workspace, argv: Argv, action: str = "session") -> list[float]:
    with Driver(at.harness, at.project, argv) as driver:
        return alternate(lambda: driver.time(action), lambda: driver.time("bare"))


def library(at: Workspace) -> list[float]:
    return driven(at, [f"{at.staged}/library"])


def library_run(at: Workspace) -> list[float]:
    bubblewrap = at.harness.bubblewrap(at.project, *TRUE)
    with Driver(at.harness, at.project, [f"{at.staged}/library"]) as driver:
        return alternate(lambda: driver.time("run"), at.sample(bubblewrap))


def python(at: Workspace, action: str = "session") -> list[float]:
    return driven(at, ["python3", f"{at.staged}/python/python_driver.py"], action)


def typescript(at: Workspace) -> list[float]:
    return driven(at, ["node", f"{at.staged}/typescript/bench/driver.js"])


def mcp(at: Workspace) -> list[float]:
    with Server(at.harness, at.project, "mcp") as server:
        client = {"name": "bench", "version": "1"}
        server.call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        server.send(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}))

        def ours() -> None:
            result = server.call("tools/call", name="bash", arguments={"command": "true"})
            assert not result["isError"], result

        return alternate(lambda: timed(ours), at.sample(["bash", "-c", "true"]))


def call_hook(at: Workspace) -> str:
    """As Claude Code does it, in a shell. Gives the rewritten command."""
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": "bench",
        "cwd": str(at.project),
        "permission_mode": "default",
        "tool_name": "Bash",
        "tool_input": {"command": "true"},
    }
    answer = at.call(["sh", "-c", f"{at.harness.binary} hook claude || exit 2"], json.dumps(event))
    return str(json.loads(answer)["hookSpecificOutput"]["updatedInput"]["command"])


def hook(at: Workspace) -> list[float]:
    in_shell = ["sh", "-c", f"{shlex.join(at.bubblewrap('true'))} || exit 2"]
    return alternate(lambda: timed(lambda: call_hook(at)), at.sample(in_shell))


def hooked_command(at: Workspace) -> list[float]:
    """Each is started from the agent's own shell."""
    in_shell = ["bash", "-c", f"{shlex.join(at.bubblewrap('true'))}; exit"]
    return alternate(lambda: at.sample(["bash", "-c", call_hook(at)])(), at.sample(in_shell))


def at_once(at: Workspace) -> list[float]:
    """None ends until all have started."""
    script, pipe = "echo; read -r _", subprocess.PIPE

    def run_all(argv: Argv) -> None:
        children = [
            subprocess.Popen(argv, cwd=at.project, env=at.harness.env, stdin=pipe, stdout=pipe)
            for _ in range(AT_ONCE)
        ]
        assert all(child.stdout and child.stdout.readline() for child in children)
        for child in children:
            assert child.stdin
            child.stdin.write(b"\n")
            child.stdin.close()
        assert not any(child.wait() for child in children)

    return alternate(
        lambda: timed(lambda: run_all(at.stockade("run", "-c", script))),
        lambda: timed(lambda: run_all(at.bubblewrap(script))),
        warm_ups=0,
    )
