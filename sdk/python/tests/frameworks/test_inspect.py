"""Inspect's own checks of a provider, and whole evaluations with a scripted model."""

import os

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import OutputLimitExceededError, SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from stockade.inspect import StockadeSandboxEnvironment

# As root, `adduser` is refused. As anyone else, becoming root is.
NEED_OTHER_USERS = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture
async def sandbox_env(request):
    if request.node.originalname in NEED_OTHER_USERS:
        refused = (AssertionError, SandboxUserUnsupportedError)
        request.applymarker(pytest.mark.xfail(reason="a sandbox has one user", raises=refused))
    environments = await StockadeSandboxEnvironment.sample_init("checks", None, {})
    yield environments["default"]
    await StockadeSandboxEnvironment.sample_cleanup("checks", None, environments, False)


async def test_output_over_the_limit_is_an_error(sandbox_env):
    with pytest.raises(OutputLimitExceededError):
        await sandbox_env.exec(["sh", "-c", "yes | head -c 11M"])


async def test_cleanup_removes_locked_folders_and_follows_no_symlink(home):
    (home / "outside").mkdir(0o500)
    environments = await StockadeSandboxEnvironment.sample_init("cleanup", None, {})
    script = f"mkdir -p a/b && ln -s {home}/outside a/b/link && chmod 500 a/b && chmod 0 a && pwd"
    result = await environments["default"].exec(["sh", "-c", script])
    await StockadeSandboxEnvironment.sample_cleanup("cleanup", None, environments, False)
    assert result.success and not os.path.exists(result.stdout.strip())
    assert (home / "outside").stat().st_mode & 0o777 == 0o500


def test_evaluation_finds_the_provider_and_is_confined_by_its_policy(home):
    for name in ("granted", "private"):
        (home / name).write_text(f"{name} text\n")
    (home / "policy.toml").write_text('[files]\nread = ["granted"]\n')
    script = f"pwd; cat given made {home}/granted {home}/private"
    outputs = [
        ModelOutput.for_tool_call("mockllm/model", "bash", {"command": script}),
        ModelOutput.from_content("mockllm/model", "done"),
    ]
    for output in outputs:
        # Without it, the mock model downloads a tokenizer to count with.
        output.usage = ModelUsage()
    task = inspect_ai.Task(
        dataset=[Sample("look", files={"given": "given text\n"}, setup="echo made text >made")],
        solver=[use_tools(bash()), generate()],
        sandbox=("stockade", str(home / "policy.toml")),
    )
    model = get_model("mockllm/model", custom_outputs=outputs)
    [log] = inspect_ai.eval(task, model, log_dir=str(home / "logs"))
    assert log.status == "success", log.error
    [seen] = [it.text for it in log.samples[0].messages if it.role == "tool"]
    assert "given text\nmade text\ngranted text\n" in seen
    assert "private text" not in seen and f"stockade allow read {home}/private" in seen
    [workspace] = [line for line in seen.splitlines() if line.endswith("/workspace")]
    assert not os.path.exists(workspace)
