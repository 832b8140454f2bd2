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


def shown_to_the_model(sandbox, *calls):
    script = [
        AIMessage("", tool_calls=[{"id": f"call{i}", "name": name, "args": args}])
        for i, (name, args) in enumerate(calls)
    ]
    agent = create_deep_agent(Scripted(messages=iter([*script, "done"])), backend=sandbox)
    return [it.text for it in agent.invoke({"messages": "go"})["messages"] if it.type == "tool"]


def test_agent_works_in_its_workspace_and_is_told_of_refusals(workspace):
    with StockadeSandbox(workspace) as sandbox:
        _, executed, read, found = shown_to_the_model(
            sandbox,
            ("write_file", {"file_path": f"{workspace}/note", "content": "written"}),
            ("execute", {"command": "cat note; grep hidden .env; true"}),
            ("read_file", {"file_path": f"{workspace}/.env"}),
            ("grep", {"pattern": "hidden", "output_mode": "content"}),
        )
    assert (workspace / "note").read_text() == "written"
    assert "written" in executed and f"stockade allow read {workspace}/.env" in executed
    assert "KEY=hidden" not in executed + read + found


def test_tools_start_at_the_workspace_as_in_the_local_back_end(workspace):
    (workspace / "lib").mkdir()
    (workspace / "lib/old.py").write_text("needle\n")
    with StockadeSandbox(workspace) as sandbox:
        *_, globbed, found, listed, system, _ = shown_to_the_model(
            sandbox,
            ("write_file", {"file_path": "src/new.py", "content": "needle\n"}),
            ("edit_file", {"file_path": "lib/old.py", "old_string": "needle", "new_string": "x"}),
            ("glob", {"pattern": "*.py"}),
            ("grep", {"pattern": "needle"}),
            ("ls", {"path": "/"}),
            ("read_file", {"file_path": "/etc/passwd"}),
            ("delete", {"file_path": "/src"}),
        )
    assert globbed == str([f"{workspace}/lib/old.py", f"{workspace}/src/new.py"])
    assert found == f"{workspace}/src/new.py" and f"{workspace}/lib" in listed and "root:" in system
    assert (workspace / "lib/old.py").read_text() == "x\n" and not (workspace / "src").exists()


def test_large_result_is_offloaded_outside_the_project(workspace):
    with StockadeSandbox(workspace) as sandbox:
        preview, page, found = shown_to_the_model(
            sandbox,
            ("execute", {"command": "seq 100000"}),
            ("read_file", {"file_path": "/large_tool_results/call0", "offset": 54320, "limit": 1}),
            ("grep", {"pattern": "54321", "path": "/large_tool_results/"}),
        )
        assert len(preview) < 5000 and "54321" in page and found in preview
        assert sandbox.execute(f"sed -n 54321p {found}").output == "54321\n"
    assert sorted(it.name for it in workspace.iterdir()) == [".env", ".git"]


def test_folder_virtualenv_and_server_last(workspace, server):
    with StockadeSandbox(workspace) as sandbox:
        *_, later, globbed = shown_to_the_model(
            sandbox,
            ("execute", {"command": "python3 -m venv --without-pip env && . env/bin/activate"}),
            ("execute", {"command": f"mkdir a && cd a && echo served >page; {server.start}"}),
            ("execute", {"command": f"pwd; command -v python >&2; {server.fetch}page"}),
            ("glob", {"pattern": "a/*"}),
        )
    assert later.startswith(f"{workspace}/a\n{workspace}/env/bin/python\nserved\n")
    assert globbed == str([f"{workspace}/a/page"])


def test_edit_keeps_the_line_ends_that_read_does_not_show(workspace):
    (workspace / "file").write_bytes(b"one\r\ntwo\r\n")
    with StockadeSandbox(workspace) as sandbox:
        assert sandbox.read("/file").file_data["content"] == "one\ntwo"
        assert sandbox.edit("/file", "one\ntwo", "1\n2").occurrences == 1
        assert sandbox.edit("/file", "2", "2\n3").occurrences == 1
    assert (workspace / "file").read_bytes() == b"1\r\n2\r\n3\r\n"


async def test_timeouts_rules_and_the_policy_are_answers_and_not_exceptions(workspace, home):
    policy = {"rules": [{"command": ["rm"], "decision": "deny"}]}
    with StockadeSandbox(workspace, policy=policy) as sandbox:
        slow = await sandbox.aexecute("echo begun; sleep 600", timeout=1)
        assert slow.exit_code == 124 and slow.output.startswith("begun\n")
        assert "stockade: timed out" in slow.output
        assert sandbox.execute("rm -r .git").exit_code == 125
        assert sandbox.execute("sleep 0.1", timeout=0).exit_code == 0
        assert "permission_denied" in sandbox.upload_files([(f"{home}/out", b"")])[0].error
    assert not (home / "out").exists()
