"""The real runner and shell tool, with a scripted model."""

from agents import Agent, RunConfig, Runner, ShellTool
from agents.testing import ScriptedModel, assistant_message
from openai.types.responses import ResponseFunctionShellToolCall
from stockade.openai_agents import StockadeExecutor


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
