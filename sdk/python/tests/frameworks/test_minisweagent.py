"""The real agent and its own configuration files, with a scripted model."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from stockade import StockadeError

ENVIRONMENT = "stockade.minisweagent.StockadeEnvironment"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@pytest.fixture(autouse=True)
def settings(home, monkeypatch):
    """Importing mini-swe-agent makes its settings' folder, so tests import it after this."""
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(home / "mini"))
    monkeypatch.setenv("MSWEA_CONFIGURED", "true")
    monkeypatch.setenv("MSWEA_SILENT_STARTUP", "1")


def environment(**config):
    from minisweagent.environments import get_environment

    return get_environment({"environment_class": ENVIRONMENT, **config})


def run_mini(folder, commands, *arguments):
    """What the model was shown after each command, and how the run ended."""
    outputs = [
        {"role": "assistant", "content": "", "extra": {"actions": [{"command": it}]}}
        for it in commands
    ]
    model = {"model_class": "deterministic", "model_name": "script", "outputs": outputs}
    script, trajectory = folder.parent / "model.yaml", folder.parent / "trajectory.json"
    script.write_text(yaml.safe_dump({"model": model}))
    mini = [sys.executable, "-m", "minisweagent", "-y", "--exit-immediately", "-l0", "-t", "go"]
    mini += [*arguments, "-c", script, "-o", trajectory, "--environment-class", ENVIRONMENT]
    subprocess.run(mini, cwd=folder, stdin=subprocess.DEVNULL, check=True)
    saved = json.loads(trajectory.read_text())
    return [it["content"] for it in saved["messages"][2:] if it["role"] == "user"], saved["info"]


def test_mini_loads_it_and_the_session_is_one_machine(workspace, server):
    commands = [
        "python3 -m venv --without-pip .venv && . .venv/bin/activate; export PAGER=mine; cd .git",
        f"echo served >page; {server.start}",
        f"pwd; command -v python; echo $PAGER $MANPAGER; {server.fetch}page",
        "grep hidden .env",
        f"{SUBMIT}; cat page",
    ]
    shown, info = run_mini(workspace, commands, "-c", "mini.yaml")
    expected = f"{workspace}\n{workspace}/.venv/bin/python\nmine cat\nserved\n"
    assert json.loads(shown[2]) == {"returncode": 0, "output": expected}
    assert f"stockade allow read {workspace}/.env" in shown[3] and "KEY=hidden" not in shown[3]
    assert (info["exit_status"], info["submission"]) == ("Submitted", "served\n")


def test_swebench_configuration_finds_the_workspace_at_testbed(workspace, is_basic):
    if is_basic:
        with pytest.raises(StockadeError, match="--workspace-at"):
            environment(workspace=str(workspace), cwd="/testbed")
        return
    commands = ["echo fixed >/testbed/file; pwd", f"{SUBMIT}; cat file"]
    chosen = f"environment.workspace={workspace}"
    shown, info = run_mini(workspace, commands, "-c", "swebench.yaml", "-c", chosen)
    assert "<output>\n/testbed\n" in shown[0]
    assert info["submission"] == (workspace / "file").read_text() == "fixed\n"


def test_call_gets_its_own_folder_and_cd_lasts_on_request(workspace):
    env = environment(cwd=str(workspace), keep_cwd=True)
    env.execute({"command": "cd .git"})
    assert env.execute({"command": "pwd"}, cwd="/usr")["output"] == "/usr\n"
    assert env.execute({"command": "pwd"})["output"] == f"{workspace}/.git\n"


def test_output_is_in_order_and_only_forwarded_variables_get_in(workspace, monkeypatch):
    monkeypatch.setenv("FORWARDED", "yes")
    monkeypatch.setenv("PRIVATE", "no")
    env = environment(cwd=str(workspace), forward_env=["FORWARDED"])
    output = env.execute({"command": "echo 1; echo 2 >&2; echo $FORWARDED$PRIVATE; exit 3"})
    assert output["output"].startswith("1\n2\nyes\n") and output["returncode"] == 3
    assert "PRIVATE" not in env.get_template_vars()


def test_timeout_refusal_and_cut_submission_are_observations(workspace):
    policy = {"rules": [{"command": ["rm"], "decision": "deny"}], "limits": {"max_output": 1000}}
    env = environment(cwd=str(workspace), policy=policy)
    slow = env.execute({"command": "echo begun; sleep 600"}, timeout=1)
    assert (slow["output"], slow["returncode"]) == ("begun\n", -1)
    assert "timed out" in slow["exception_info"]
    assert env.execute({"command": "rm -r .git"})["returncode"] == 125
    assert "over the limit" in env.execute({"command": f"{SUBMIT}; seq 1000"})["output"]
    env.cleanup()


def test_dropping_it_ends_its_server(workspace):
    env = environment(cwd=str(workspace))
    pid = env.session._driver.connection._server._process.pid
    del env
    assert not os.path.exists(f"/proc/{pid}")
