import os
import queue
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT
from stockade import (
    AsyncClient,
    AsyncJob,
    AsyncSession,
    Client,
    Disconnected,
    Job,
    Session,
    StockadeError,
    binary,
    protocol,
)


def refusal(call, /, *args, **options):
    with pytest.raises(StockadeError) as caught:
        call(*args, **options)
    return caught.value


def end_of_run(events):
    return next(it for it in iter(lambda: events.get(timeout=60), None) if it["kind"] == "finished")


def test_types_have_not_drifted_from_the_schema():
    generate = Path(__file__).parents[2] / "tools/generate.py"
    subprocess.run([sys.executable, generate, "--check", "--binary", binary()], check=True)


def test_every_method_of_the_protocol_is_offered():
    files = [Path(protocol.__file__).with_name(f"_{it}.py") for it in ("files", "forks", "steps")]
    source = "".join(file.read_text() for file in files)
    methods = [name for name, it in vars(protocol).items() if isinstance(it, protocol.Method)]
    # The connection sends that one by itself.
    assert [name for name in methods if not re.search(rf"\bp\.{name}\b", source)] == ["KEEPALIVE"]


@pytest.mark.parametrize("pair", [(Client, AsyncClient), (Session, AsyncSession), (Job, AsyncJob)])
def test_sync_and_async_offer_the_same(pair):
    blocking, awaited = ({name for name in dir(it) if name[0] != "_"} for it in pair)
    assert blocking == awaited


def test_script_runs_with_its_options(session, workspace):
    (workspace / "sub").mkdir()
    report = session.exec("cat; echo $A $PWD; exit 3", stdin="é\n", env={"A": "b"}, cwd="sub")
    assert (report["stdout"]["text"], report["exit_code"]) == (f"é\nb {workspace}/sub\n", 3)
    assert session.exec(["echo", "$A", Path("*")])["stdout"]["text"] == "$A *\n"
    assert session.exec("sleep 60", timeout_ms=50)["status"] == "timed_out"


def test_secret_is_refused_until_its_grant_is_approved(client, workspace):
    session = client.open(workspace, approval="allow", approver=lambda _: "once")
    assert "hidden" not in session.exec("cat .env")["stdout"]["text"]
    error = refusal(session.read_text, ".env")
    assert error.code == "denied"
    session.grant(error.denial["grant"])
    assert session.read_text(".env") == "KEY=hidden\n"


def test_policy_and_options_both_apply(workspace):
    with Client(options=["--env", "A=1"]) as client:
        session = client.open(workspace, approval="allow", policy={"env": {"set": {"B": "2"}}})
        assert session.exec("echo $A$B")["stdout"]["text"] == "12\n"


def test_files_of_any_size_and_content_come_back_whole(session, workspace):
    text, data = "é€" * 500_000, bytes(range(256)) * 70_000
    session.write("deep/text", text)
    session.write(workspace / "deep/data", data)
    assert session.read_text("deep/text") == text
    assert session.read_bytes("deep/data") == data == (workspace / "deep/data").read_bytes()
    assert session.read_bytes("deep/data", max_bytes=3) == b"\0\1\2"
    assert session.read("deep/text", 2, 3)["content"] == "€"
    assert session.edit("deep/text", "é", "e", all=True) == 500_000
    assert [it["name"] for it in session.list("deep")] == ["data", "text"]
    assert session.which("sh") == "/usr/bin/sh"


def test_git_tool_switches_and_reads(session):
    assert session.switch("topic", create=True)["exit_code"] == 0
    assert "topic" in session.git("status", "--branch", "--short")["stdout"]["text"]
    assert refusal(session.git, "push").code == "denied"


def test_run_can_be_reviewed_and_undone(session, workspace):
    report = session.exec("echo new > made")
    assert [it["path"] for it in report["changes"]] == ["made"]
    assert session.log()[0]["id"] == session.show()["id"] == report["id"]
    assert "+new" in session.diff(report["id"])["diff"]
    session.undo(dry_run=True)
    assert (workspace / "made").exists()
    session.undo()
    assert not (workspace / "made").exists()
    assert [session.checkpoint("start")] == session.checkpoints()
    session.exec("touch a b")
    assert "new file" in session.diff(since="start", patch=True)["diff"]
    session.undo(to="start", paths=["a"])
    assert not (workspace / "a").exists() and (workspace / "b").exists()


def test_threads_that_run_the_same_script_each_hear_their_own_events(session):
    def run(number):
        events = list(session.stream("echo $N", env={"N": str(number)}))
        assert (events[0]["kind"], events[-1]["kind"]) == ("started", "finished")
        return int("".join(it["text"] for it in events if it["kind"] == "stdout"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(16))) == list(range(16))


def test_interrupt_ends_the_command(client, workspace):
    def interrupt(_):
        raise KeyboardInterrupt

    events = queue.Queue()
    session = client.open(workspace, approval="allow", on_event=events.put)
    with pytest.raises(KeyboardInterrupt):
        session.exec("sleep 600", on_event=interrupt)
    assert end_of_run(events)["report"]["status"] == "cancelled"
    for _ in session.stream("sleep 600"):
        break
    assert end_of_run(events)["report"]["status"] == "cancelled"


def test_job_takes_input_and_can_be_resized_and_stopped(session):
    job = session.start("cat")
    job.write("one")
    assert job.poll(60_000)["stdout"] == "one"
    job.write(b"two", close=True)
    assert job.wait()["stdout"]["text"] == "onetwo"
    job = session.start("read; stty size", tty=True)
    job.resize(11, 22)
    job.write("\n")
    assert "11 22" in job.wait()["stdout"]["text"]
    assert session.start("sleep 600").stop()["status"] == "cancelled"


def test_only_what_the_approver_approves_runs(client, workspace):
    verdicts, prompts = ["deny", "once", ["b"]], []

    def approver(request):
        prompts.append(request["prompt"])
        return verdicts.pop(0)

    session = client.open(workspace, approver=approver)
    assert refusal(session.exec, "touch denied").code == "not_approved"
    session.exec("touch approved")
    calls = [
        {"id": it, "name": "fs.write", "arguments": {"path": it, "content": "é"}} for it in "ab"
    ]
    assert session.authorize(calls) == ["b"]
    assert refusal(session.write, "a", "é", call="a").code == "not_approved"
    session.write("b", "é", call="b")
    assert "touch denied" in prompts[0]
    assert sorted(os.listdir(workspace)) == [".env", ".git", "approved", "b"]


@pytest.mark.parametrize("approver", [lambda _: int("x"), lambda _: True, lambda _: ["unasked"]])
def test_approver_that_fails_denies(client, workspace, approver):
    session = client.open(workspace, approver=approver)
    with pytest.raises(ValueError):
        session.exec("touch ran")
    assert session.status()["pending"] == []
    assert not (workspace / "ran").exists()


def test_session_resumes_with_its_approval_policy(session):
    assert session.set_approval("network")["approval"] == "network"
    with Client() as other:
        assert other.open(id=session.id).permissions()["approval"] == "network"


@pytest.mark.parametrize(
    ("command", "options", "code"),
    [
        ("echo \udcff", {}, "invalid_input"),
        ("true", {"timeout": 1}, "invalid_input"),
        ("true", {"stdin": b"bytes"}, "invalid_input"),
        (["x"] * 200_001, {}, "too_large"),
    ],
)
def test_bad_call_fails_alone(session, command, options, code):
    assert refusal(session.exec, command, **options).code == code
    assert session.exec("true")["exit_code"] == 0


def test_any_command_can_carry_the_server(workspace):
    with Client(["sh", "-c", f"cat | {shlex.quote(binary())} serve"]) as client:
        assert client.open(workspace, approval="allow").exec("echo a")["stdout"]["text"] == "a\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["/no/such/program"], "cannot start /no/such/program"),
        (["sh", "-c", "echo no route >&2; exit 255"], "status 255: no route"),
        (["sh", "-c", "echo Welcome; cat >/dev/null"], "Welcome.*stdout"),
        (["sh", "-c", "no-stockade serve"], "not found; install stockade there"),
        (["sh", "-c", r"printf '\033[2J' >&2"], r"status 0: \\x1b"),
        (["sh", "-c", "printf %099999d | tr 0 [; echo"], "expected a message"),
        (["cat", "/dev/zero"], "a line of over"),
        (["cat"], "no terminal"),
    ],
)
def test_transport_that_fails_is_named(command, cause):
    with pytest.raises(Disconnected, match=cause), Client(command) as client:
        client.open()


def test_server_that_dies_fails_calls_in_progress_and_later_ones(workspace, home):
    script = f"echo $$ >{home}/pid; exec {shlex.quote(binary())} serve"
    with Client(["sh", "-c", script]) as client:
        session = client.open(workspace, approval="allow")
        pid = int((home / "pid").read_text())
        with pytest.raises(Disconnected, match="signal 9"):
            session.exec("sleep 600", on_event=lambda _: os.kill(pid, 9))
        assert refusal(session.list).code == "closed"
        session.close()


def test_transport_that_never_answers_is_given_up():
    with pytest.raises(Disconnected, match="nothing has come through sleep"):
        Client(["sleep", "600"], link_timeout=0.1).open()


def test_idle_link_lives_and_one_that_hangs_ends_the_commands_on_both_sides(workspace, home):
    transport = [ROOT / "sdk/tools/hanging_transport.py", binary(), "serve"]
    with Client(transport, link_timeout=4) as client:
        session = client.open(workspace, approval="allow")
        time.sleep(5.5)
        with pytest.raises(Disconnected, match="nothing has come through"):
            for event in session.stream("flock held sh -c 'echo locked; sleep 600'"):
                if event["kind"] == "stdout":
                    (home / "hang").touch()
    subprocess.run(["flock", "--timeout", "60", workspace / "held", "true"], check=True)


def test_approver_that_listens_answers_refusals(client, workspace, api):
    verdicts, asked = ["always", "once", "nonsense"], []

    def approver(request):
        asked.append(request.get("denial", {}).get("grant"))
        return verdicts.pop(0)

    options = {"approval": "allow", "policy": api.policy, "approver": approver}
    assert client.open(workspace, **options).exec(api.fetch)["exit_code"] != 0
    session = client.open(workspace, listen=True, **options)
    assert session.start(api.fetch).wait()["stdout"]["text"] == "hello"
    assert [it["target"] for it in session.remembered()] == api.grant[1:]
    session.forget(api.grant)
    assert session.exec(api.fetch)["exit_code"] != 0
    assert asked == [api.grant, None, api.grant]
    assert session.status()["pending"] == []


def test_a_forgotten_session_cannot_be_resumed_and_its_audit_trail_stays(client, session):
    session.exec("echo remembered")
    session.close(forget=True)
    assert refusal(client.open, id=session.id).code == "not_found"
    scripts = [entry.get("arguments", {}).get("script") for entry in session.audit()]
    assert "echo remembered" in scripts
