"""The real runner, sandbox agent and shell tool, with a scripted model."""

import asyncio
import io
import json
import re
import urllib.request
import uuid
from pathlib import Path

import pytest
from agents import Agent, RunConfig, Runner, RunState, ShellTool
from agents.sandbox import Manifest, SandboxAgent, SandboxPathGrant, SandboxRunConfig
from agents.sandbox.capabilities import Filesystem, Shell
from agents.sandbox.entries import File, LocalDir
from agents.sandbox.errors import ExecTimeoutError, WorkspaceReadNotFoundError
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall, ResponseFunctionShellToolCall
from stockade.openai_agents import (
    StockadeExecutor,
    StockadeSandboxClient,
    StockadeSandboxClientOptions,
)


async def shown_to_the_model(session, **action):
    call = ResponseFunctionShellToolCall(
        id="1", call_id="1", type="shell_call", status="completed", action=action
    )
    model = ScriptedModel([[call], [assistant_message("done")]])
    agent = Agent("coder", model=model, tools=[ShellTool(StockadeExecutor(session))])
    result = await Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))
    assert result.final_output == "done"
    return model.calls[-1].input[-1]["output"]


async def test_each_command_is_confined_and_answered(async_session, workspace):
    commands = ["grep hidden .env", "echo made | tee file"]
    refused, made = await shown_to_the_model(async_session, commands=commands)
    assert (refused["stdout"], refused["outcome"]) == ("", {"type": "exit", "exit_code": 1})
    assert f"stockade allow read {workspace}/.env" in refused["stderr"]
    assert made["stdout"] == (workspace / "file").read_text() == "made\n"


async def test_timeout_keeps_the_output_and_skips_the_rest(async_session, workspace):
    commands = ["echo begun; sleep 600", "touch later"]
    [slow] = await shown_to_the_model(async_session, commands=commands, timeout_ms=1000)
    assert (slow["stdout"], slow["outcome"]) == ("begun\n", {"type": "timeout"})
    assert not (workspace / "later").exists()


async def test_denied_command_is_reported_and_does_not_run(async_client, workspace):
    session = await async_client.open(workspace, approver=lambda _: "deny")
    [denied] = await shown_to_the_model(session, commands=["touch ran"])
    assert denied["outcome"]["exit_code"] == 125
    assert not (workspace / "ran").exists()


async def test_executor_keeps_its_shell(async_session, workspace):
    await shown_to_the_model(async_session, commands=["cd .git", "export KEPT=yes"])
    [later] = await shown_to_the_model(async_session, commands=["echo $PWD $KEPT"])
    assert later["stdout"] == f"{workspace}/.git yes\n"


@pytest.fixture
def sandboxes(workspace):
    """The folder in which a client makes its workspaces."""
    return workspace.with_name(f"{workspace.name}-sandboxes")


def command(script, **more):
    return function_call("exec_command", {"cmd": script, **more}, call_id=str(uuid.uuid4()))


def patch(text):
    text = f"*** Begin Patch\n{text}\n*** End Patch"
    return ResponseCustomToolCall(
        type="custom_tool_call", call_id=str(uuid.uuid4()), name="apply_patch", input=text
    )


def sandbox_agent(*calls, **more):
    model = ScriptedModel([*([it] for it in calls), [assistant_message("done")]])
    more.setdefault("capabilities", [Shell(), Filesystem()])
    return SandboxAgent(name="coder", model=model, **more)


def config(**sandbox):
    return RunConfig(sandbox=SandboxRunConfig(**sandbox), tracing_disabled=True)


def outputs(agent):
    shown = [it["output"] for it in agent.model.calls[-1].input if "output" in it]
    return [it.partition("Output:\n")[2] or it for it in shown]


async def test_sandbox_agent_has_one_machine_that_is_deleted_afterwards(
    sandboxes, server, home, is_basic
):
    (home / "private").write_text("private text")
    manifest = Manifest(
        entries={"a/page": File(content=b"old\n")}, environment=Environment(value={"GIVEN": "yes"})
    )
    agent = sandbox_agent(
        patch("*** Update File: a/page\n@@\n-old\n+served"),
        command("python3 -m venv --without-pip env && . env/bin/activate"),
        command(server.start, workdir="a"),
        command(f"pwd; command -v python >&2; echo $GIVEN; {server.fetch}page"),
        command(f"cat {home}/private"),
        patch("*** Add File: .git/hooks/pre-commit\n+planted"),
        patch("*** Add File: a/page\n+again"),
        default_manifest=manifest,
    )
    client = StockadeSandboxClient(directory=sandboxes)
    await Runner.run(agent, "go", run_config=config(client=client))
    *_, later, refused, planted, taken = outputs(agent)
    root = later.splitlines()[0]
    assert root.startswith(str(sandboxes)) if is_basic else root == "/workspace"
    assert root in agent.model.calls[0].system_instructions
    assert later == f"{root}\n{root}/env/bin/python\nyes\nserved\n"
    assert "private text" not in refused and f"stockade allow read {home}/private" in refused
    assert "cannot write" in planted and "already exists" in taken
    assert not list(sandboxes.iterdir())


async def test_run_that_waits_for_approval_resumes_from_json(sandboxes, repository, monkeypatch):
    async def needs_approval(_, arguments, __):
        return "git log" in arguments["cmd"]

    def ask_first(tools):
        tools.exec_command.needs_approval = needs_approval

    monkeypatch.chdir(repository.parent)
    entries = {"app": LocalDir(src=repository), "scratch": File(content=b"new", ephemeral=True)}
    agent = sandbox_agent(
        command(
            "echo changed >scratch; mkdir empty; cd app; python3 -m venv --without-pip env; "
            "git commit -qm saved --allow-empty"
        ),
        command(
            "ls -d empty; cat scratch; cd app; env/bin/python -c 'print()'; "
            "git log --format=%s; cat .env .envrc"
        ),
        capabilities=[Shell(configure_tools=ask_first)],
        default_manifest=Manifest(entries=entries),
    )
    first = config(client=StockadeSandboxClient(directory=sandboxes))
    stored = (await Runner.run(agent, "go", run_config=first)).to_state().to_string()
    assert not list(sandboxes.iterdir())

    state = await RunState.from_string(agent, stored)
    state.approve(*state.get_interruptions())
    second = config(client=StockadeSandboxClient(directory=sandboxes))
    assert (await Runner.run(agent, state, run_config=second)).final_output == "done"
    assert outputs(agent)[-1] == "empty\nnew\nsaved\nfirst\nKEY=hidden\nprotected\n"


def reloaded(client, sandbox):
    stored = json.dumps(client.serialize_session_state(sandbox.state))
    return client.deserialize_session_state(json.loads(stored))


async def test_sandbox_that_was_not_deleted_resumes_with_its_home(sandboxes, home):
    client = StockadeSandboxClient(directory=sandboxes)
    async with await client.create(snapshot=LocalSnapshotSpec(base_path=home / "tars")) as first:
        await first.exec("git init -q; echo kept >file; echo home >~/.note")
    async with await client.resume(reloaded(client, first)) as second:
        assert (await second.exec("cat file ~/.note")).stdout == b"kept\nhome\n"
        await second.exec("echo later >file; touch more")
    # It is no longer as this state left it, so the snapshot is restored, which is the latest one.
    async with await client.resume(reloaded(client, first)) as third:
        assert (await third.exec("cat file; git status -s")).stdout == b"later\n?? file\n?? more\n"
    await client.delete(third)
    assert not list(sandboxes.iterdir())


async def test_own_workspace_is_neither_restored_nor_deleted(workspace, home):
    client = StockadeSandboxClient(workspace)
    async with await client.create(snapshot=LocalSnapshotSpec(base_path=home / "tars")) as first:
        await first.write(Path("file"), io.BytesIO(b"the agent's"))
    await client.delete(first)
    (workspace / "file").write_text("mine")
    async with await client.resume(reloaded(client, first)) as second:
        assert (await second.exec("cat file; grep hidden .env")).stdout == b"mine"
    await client.delete(second)
    assert (workspace / ".env").read_text() == "KEY=hidden\n"


async def test_terminal_takes_input_while_other_commands_run(sandboxes):
    client = StockadeSandboxClient(directory=sandboxes)
    async with await client.create() as sandbox:
        agent = sandbox_agent(command("read name; echo hello $name", tty=True, yield_time_ms=0))
        await Runner.run(agent, "go", run_config=config(session=sandbox))
        number = re.search(r"session ID (\d+)", agent.model.calls[-1].input[-1]["output"])[1]
        typed = {"session_id": int(number), "chars": "you\n", "yield_time_ms": 30_000}
        agent = sandbox_agent(
            command("cat; echo beside"), function_call("write_stdin", typed, call_id="typed")
        )
        await Runner.run(agent, "go", run_config=config(session=sandbox))
    assert outputs(agent) == ["beside\n", "you\r\nhello you\r\n"]


async def test_files_ports_grants_and_timeouts_follow_the_interface(sandboxes, server, workspace):
    (workspace / "granted").write_text("granted")
    manifest = Manifest(extra_path_grants=[SandboxPathGrant(path=str(workspace), read_only=True)])
    options = StockadeSandboxClientOptions(exposed_ports=(server.port,))
    client = StockadeSandboxClient(directory=sandboxes)
    async with await client.create(manifest=manifest, options=options) as sandbox:
        large = bytes(range(256)) * (220 << 10)
        await sandbox.write(Path("a/large"), io.BytesIO(large))
        await sandbox.mv("a/large", "a/moved")
        assert (await sandbox.read(Path("a/moved"))).read() == large
        assert [(Path(it.path).name, it.size) for it in await sandbox.ls("a")] == [
            ("moved", len(large))
        ]
        await sandbox.rm("a", recursive=True)
        with pytest.raises(WorkspaceReadNotFoundError):
            await sandbox.read(Path("a/moved"))

        await sandbox.exec(f"cp {workspace}/granted .; touch {workspace}/written; {server.start}")
        url = (await sandbox.resolve_exposed_port(server.port)).url_for("http") + "granted"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert (await asyncio.to_thread(direct.open, url)).read() == b"granted"
        assert not (workspace / "written").exists()
        with pytest.raises(ExecTimeoutError):
            await sandbox.exec("sleep 600", timeout=0.1)
        with pytest.raises(ValueError, match="runs everything as you"):
            await sandbox.exec("id", user="daemon")
