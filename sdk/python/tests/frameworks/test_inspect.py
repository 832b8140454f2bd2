"""Inspect's own checks of a provider, and whole evaluations with a scripted model."""

import os
import subprocess
import sys

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor, tool
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentSpec,
    SandboxUserUnsupportedError,
)
from inspect_ai.util import sandbox as current_sandbox
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from stockade import StockadeError
from stockade.inspect import StockadeConfig, StockadeSandboxEnvironment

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
    script = f"mkdir -p a/b && ln -s {home}/outside a/b/link && chmod 500 a/b && chmod 0 a"
    result = await environments["default"].exec(["sh", "-c", script])
    await StockadeSandboxEnvironment.sample_cleanup("cleanup", None, environments, False)
    assert result.success and not os.path.exists(environments["default"].session.workspace)
    assert (home / "outside").stat().st_mode & 0o777 == 0o500


@tool
def remote():
    async def execute():
        """Reads the sample's name through `exec_remote`."""
        return (await current_sandbox().exec_remote(["cat", "name"], stream=False)).stdout

    return execute


def evaluate(home, samples, calls, sandbox="stockade", **options):
    """What the model was shown in each sample, whose calls are all the same."""

    def answer(messages, *_):
        done = sum(it.role == "tool" for it in messages)
        output = ModelOutput.from_content("mockllm/model", "done")
        if done < len(calls):
            output = ModelOutput.for_tool_call("mockllm/model", *calls[done])
        # Without it, the mock model downloads a tokenizer to count with.
        output.usage = ModelUsage()
        return output

    tools = [bash(), python(), bash_session(wait_for_output=10), text_editor(), remote()]
    task = inspect_ai.Task(samples, solver=[use_tools(tools), generate()], sandbox=sandbox)
    model = get_model("mockllm/model", custom_outputs=answer)
    [log] = inspect_ai.eval(task, model, log_dir=str(home / "logs"), **options)
    assert log.status == "success", log.error.traceback
    return [[it.text for it in sample.messages if it.role == "tool"] for sample in log.samples]


def test_evaluation_finds_the_provider_and_is_confined_by_its_policy(home):
    for name in ("granted", "private"):
        (home / name).write_text(f"{name} text\n")
    (home / "policy.toml").write_text('[files]\nread = ["granted"]\n')
    sample = Sample("look", files={"given": "given text\n"}, setup="echo made text >made")
    call = "bash", {"command": f"cat given made {home}/granted {home}/private"}
    [[seen]] = evaluate(home, [sample], [call], ("stockade", str(home / "policy.toml")))
    assert "given text\nmade text\ngranted text\n" in seen
    assert "private text" not in seen and f"stockade allow read {home}/private" in seen


def test_each_sample_keeps_its_own_server_and_files_and_starts_each_call_afresh(home, server):
    samples = [
        Sample(name, files={"/workspace/page": f"page of {name}"}, setup=server.start)
        for name in ("one", "two")
    ]
    calls = [
        ("bash", {"command": f"{server.fetch}page; cd /usr"}),
        ("python", {"code": "print(open('page').read())"}),
    ]
    assert evaluate(home, samples, calls) == [
        ["page of one", "page of one\n"],
        ["page of two", "page of two\n"],
    ]


def test_commands_find_the_workspace_where_data_sets_expect_it(home, is_basic):
    sample = Sample("look", files={"/workspace/a/given": "given text"})
    [[seen]] = evaluate(home, [sample], [("bash", {"command": "cat /workspace/a/given"})])
    assert "stockade: on this host /workspace is /" in seen if is_basic else seen == "given text"


def test_sample_can_be_a_repository_with_protected_files(home, repository):
    sample = Sample("look", files={"project": str(repository)})
    call = "bash", {"command": "cd project && git log --format=%s && cat .env .envrc"}
    assert evaluate(home, [sample], [call]) == [["first\nKEY=hidden\nprotected\n"]]


def test_bash_session_and_text_editor_work_in_samples_that_run_at_once(home):
    samples = [Sample(name, files={"name": name.upper()}) for name in ("one", "two")]
    file = {"path": "note"}
    calls = [
        ("text_editor", {"command": "create", "file_text": "first draft\n", **file}),
        ("text_editor", {"command": "str_replace", "old_str": "first", "new_str": "last", **file}),
        ("text_editor", {"command": "str_replace", "old_str": "draft", "new_str": "slip", **file}),
        ("text_editor", {"command": "undo_edit", **file}),
        ("bash_session", {"action": "type_submit", "input": "NAME=$(cat name); mkdir in; cd in"}),
        ("bash_session", {"action": "type_submit", "input": 'echo "$NAME: $(cat ../note)"'}),
        ("remote", {}),
    ]
    one, two = evaluate(home, samples, calls)
    assert "ONE: last draft" in one[-2] and "TWO: last draft" in two[-2]
    assert (one[-1], two[-1]) == ("ONE", "TWO")


def test_sample_sees_neither_the_harness_nor_its_data_sets(home, monkeypatch):
    """As after `source .venv/bin/activate` in a project whose `bin` is on PATH."""
    answers = [
        home / "evals/share/answers",
        home / ".cache/uv/archive-v0/evals/answers",
        home / ".cache/huggingface/hub/datasets--evals/answers",
    ]
    for file in answers:
        file.parent.mkdir(parents=True)
        file.write_text("the answer")
    (home / "evals/bin").mkdir()
    monkeypatch.chdir(home / "evals")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{home}/evals/bin:/usr/bin:/bin")
    files = " ".join(map(str, [*answers, f"{sys.prefix}/pyvenv.cfg", inspect_ai.__file__]))
    calls = [
        ("bash", {"command": f"cat {files} 2>/dev/null | wc -c"}),
        ("bash", {"command": "cat env"}),
    ]
    [[read, env]] = evaluate(home, [Sample("look", setup="env >env")], calls)
    assert read.splitlines()[-1] == "0"
    assert "PATH=/usr/bin:/bin\n" in env and sys.prefix not in env


async def test_sample_cannot_read_another(sandbox_env):
    await sandbox_env.write_file("answer", "the answer")
    await sandbox_env.write_file("/tmp/answer", "the answer")
    others = await StockadeSandboxEnvironment.sample_init("other", None, {})
    paths = [f"{sandbox_env.session.workspace}/answer", "/workspace/answer", "/tmp/answer"]
    result = await others["default"].exec(["cat", *paths])
    await StockadeSandboxEnvironment.sample_cleanup("other", None, others, False)
    assert (result.returncode, result.stdout) == (1, "")


def forked(project, **options):
    return SandboxEnvironmentSpec("stockade", StockadeConfig(project=project, **options))


def test_each_sample_gets_a_fork_of_the_prepared_one_which_is_then_dropped(home, workspace, client):
    subprocess.run(["python3", "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    (workspace / ".venv/bin/show").write_text(
        f"#!{workspace}/.venv/bin/python\nprint(open('note').read(), end='')"
    )
    (workspace / ".venv/bin/show").chmod(0o755)
    with client.open(workspace, fork="prepared", approval="allow") as session:
        session.write("note", "prepared\n")
    samples = [Sample(it, files={"/workspace/name": f"{it}\n"}) for it in ("one", "two", "three")]
    call = "bash", {"command": "cat name >>note && .venv/bin/show"}
    seen = evaluate(home, samples, [call], forked(workspace, fork_from="prepared"), max_sandboxes=2)
    assert [it.split("stockade:")[0] for [it] in seen] == [
        f"prepared\n{it.input}\n" for it in samples
    ]
    assert [it["name"] for it in client.forks(workspace)] == ["prepared"]
    assert sorted(os.listdir(workspace)) == [".env", ".git", ".venv"]


@pytest.mark.parametrize("harness", [".", ".."])
def test_a_forked_sample_has_the_project_that_the_harness_runs_in_or_above(
    home, repository, monkeypatch, harness
):
    (home / "evals").mkdir(exist_ok=True)
    project = repository.rename(home / "evals" / repository.name)
    (home / "evals/answers").write_text("the answer")
    monkeypatch.chdir(project / harness)
    sample = Sample("look", files={".envrc": "the sample's\n"})
    call = (
        "bash",
        {"command": f"git log --format=%s >log; cat log .envrc .env {home}/evals/answers"},
    )
    [[seen]] = evaluate(home, [sample], [call], forked(project))
    assert "first\nthe sample's\n" in seen
    assert "KEY=hidden" not in seen and "the answer" not in seen
    assert (project / ".envrc").read_text() == "protected\n"


@pytest.mark.parametrize("shares", [False, True])
async def test_a_forked_sample_shares_only_caches_and_only_if_asked(workspace, shares):
    cached = '"${npm_config_cache:-${NPM_CONFIG_CACHE:-$HOME/.npm}}/_cacache"'
    config = StockadeConfig(project=workspace, share_caches=shares)
    first = await StockadeSandboxEnvironment.sample_init("first", config, {})
    await first["default"].write_file(".git/hooks/pre-commit", "exit 1")
    script = f"mkdir -p {cached} && tee answer {cached}/answer"
    assert (await first["default"].exec(["sh", "-c", script], "the answer")).success
    await StockadeSandboxEnvironment.sample_cleanup("first", config, first, False)
    assert not (workspace / ".git/hooks/pre-commit").exists()
    second = await StockadeSandboxEnvironment.sample_init("second", config, {})
    result = await second["default"].exec(["sh", "-c", f"cat answer {cached}/answer"])
    await StockadeSandboxEnvironment.sample_cleanup("second", config, second, False)
    assert (result.returncode, result.stdout) == (1, "the answer" if shares else "")


async def test_a_task_with_a_missing_fork_fails_at_its_start(workspace):
    config = StockadeConfig(project=workspace, fork_from="missing")
    with pytest.raises(StockadeError, match="missing"):
        await StockadeSandboxEnvironment.task_init("startup", config)
