"""LangChain's own checks of a back end, and a whole agent with a scripted model."""

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests
from stockade.deepagents import StockadeSandbox

# These checks ask for the opposite of what Deep Agents 0.7 requires of a back end.
OUTDATED = {
    "test_write_existing_file_fails": "write replaces a file",
    "test_glob_with_directories": "glob gives only files",
    "test_glob": "glob gives absolute paths",
    "test_glob_basic_pattern": "glob gives absolute paths",
    "test_glob_hidden_files_explicitly": "glob gives absolute paths",
    "test_glob_with_character_class": "glob gives absolute paths",
    "test_glob_with_question_mark": "glob gives absolute paths",
}


@pytest.fixture(autouse=True)
def outdated(request):
    if reason := OUTDATED.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))


class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, home):
        (home / "workspace").mkdir()
        # Two checks call it `python`.
        (home / "workspace/python").symlink_to("/usr/bin/python3")
        policy = {"env": {"set": {"PATH": f"/usr/bin:/bin:{home}/workspace"}}}
        with StockadeSandbox(home / "workspace", policy=policy) as sandbox:
            yield sandbox


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def test_write_and_glob_do_what_the_model_is_told_they_do(workspace):
    with StockadeSandbox(workspace) as sandbox:
        for content in ("old", "new"):
            assert sandbox.write(f"{workspace}/src/a.py", content).error is None
        matches = sandbox.glob("?.py", str(workspace)).matches
    assert [it["path"] for it in matches] == [f"{workspace}/src/a.py"]
    assert (workspace / "src/a.py").read_text() == "new"


def test_agent_works_in_its_workspace_and_is_told_of_refusals(workspace):
    calls = [
        ("write_file", {"file_path": f"{workspace}/note", "content": "written"}),
        ("execute", {"command": "cat note; grep hidden .env"}),
        ("read_file", {"file_path": f"{workspace}/.env"}),
    ]
    script = [AIMessage("", tool_calls=[{"id": n, "name": n, "args": a}]) for n, a in calls]
    with StockadeSandbox(workspace) as sandbox:
        agent = create_deep_agent(Scripted(messages=iter([*script, "done"])), backend=sandbox)
        messages = agent.invoke({"messages": "go"})["messages"]
    seen = {it.name: it.text for it in messages if it.type == "tool"}
    assert (workspace / "note").read_text() == "written"
    assert (
        "written" in seen["execute"] and f"stockade allow read {workspace}/.env" in seen["execute"]
    )
    assert "KEY=hidden" not in seen["execute"] + seen["read_file"]


async def test_timeouts_rules_and_the_policy_are_answers_and_not_exceptions(workspace, home):
    policy = {"rules": [{"command": ["rm"], "decision": "deny"}]}
    with StockadeSandbox(workspace, policy=policy) as sandbox:
        slow = await sandbox.aexecute("echo begun; sleep 600", timeout=1)
        assert slow.exit_code == 124 and slow.output.startswith("begun\nstockade: timed out")
        assert sandbox.execute("rm -r .git").exit_code == 125
        assert sandbox.execute("sleep 0.1", timeout=0).exit_code == 0
        assert "permission_denied" in sandbox.upload_files([(f"{home}/out", b"")])[0].error
    assert not (home / "out").exists()
