import asyncio

import pytest
from stockade import StockadeError


async def test_files_jobs_and_streams_work(async_session):
    await async_session.write("a", "text")
    job = await async_session.start(["cat", "a"])
    assert (await job.wait())["stdout"]["text"] == await async_session.read_text("a") == "text"
    kinds = [event["kind"] async for event in async_session.stream("cat a")]
    assert [it for it in kinds if it != "telemetry"] == ["started", "stdout", "finished"]
    with pytest.raises(StockadeError, match="--allow-read"):
        await async_session.read_bytes(".env")


async def test_cancelling_ends_only_that_command(async_client, workspace):
    events = asyncio.Queue()
    session = await async_client.open(workspace, approval="allow", on_event=events.put_nowait)
    script = "until [ -e /tmp/go ]; do sleep 0.01; done"
    kept, cancelled = (asyncio.create_task(session.exec(script)) for _ in range(2))
    await asyncio.sleep(0)
    cancelled.cancel()
    while (event := await events.get())["kind"] != "finished":
        pass
    assert event["report"]["status"] == "cancelled"
    await session.write("/tmp/go", "")
    assert (await kept)["status"] == "exited"


@pytest.fixture
async def asked(async_client, workspace):
    """A session, a call whose approver never answers, its request, and the approver's task."""
    asking = asyncio.Queue()

    async def approver(request):
        asking.put_nowait((request["request"], asyncio.current_task()))
        await asyncio.Future()

    session = await async_client.open(workspace, approver=approver)
    return session, asyncio.create_task(session.exec("touch ran")), *await asking.get()


async def test_cancelling_denies_a_pending_request(asked, workspace):
    session, call, _, approver = asked
    call.cancel()
    await asyncio.wait([call, approver])
    assert (await session.status())["pending"] == []
    assert not (workspace / "ran").exists()


async def test_answer_from_elsewhere_cancels_the_approver(asked, workspace):
    session, call, request, approver = asked
    await session.respond(request, "once")
    await asyncio.wait([call, approver])
    assert approver.cancelled() and (workspace / "ran").exists()


async def test_approver_that_raises_denies(async_client, workspace):
    async def approver(_):
        raise LookupError

    session = await async_client.open(workspace, approver=approver)
    with pytest.raises(LookupError):
        await session.write("ran", "")
    assert (await session.status())["pending"] == []
    assert not (workspace / "ran").exists()


async def test_answer_from_elsewhere_cancels_a_question(async_client, workspace, api):
    asked, cancelled = asyncio.Queue(), asyncio.Event()

    async def approver(request):
        asked.put_nowait(request)
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    session = await async_client.open(
        workspace, approval="allow", policy=api.policy, ask=True, approver=approver
    )
    call = asyncio.create_task(session.exec(api.fetch))
    await session.respond((await asked.get())["request"], "once")
    assert (await call)["stdout"]["text"] == "hello"
    await cancelled.wait()


async def test_a_shell_lasts_and_what_it_leaves_running_takes_a_signal(async_session):
    first = await async_session.exec("A=1; sleep 600 &", shell="main")
    report = await async_session.exec("echo $A; echo 2 >&2; echo 3", shell="main", interleave=True)
    assert report["stdout"]["text"] == "1\n2\n3\n"
    job = async_session.job(first["job"])
    await job.signal("TERM")
    assert (await job.wait())["status"] != "cancelled"
