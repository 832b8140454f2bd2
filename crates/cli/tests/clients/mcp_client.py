"""Drives `stockade mcp` with the official Python client: python mcp_client.py BINARY."""

import asyncio
import base64
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from mcp import Client, MCPError, StdioServerParameters, types

BINARY = str(Path(sys.argv.pop(1)).resolve())
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


async def eventually(condition):
    async with asyncio.timeout(30):
        while not (value := condition()):
            await asyncio.sleep(0.02)
    return value


class Handshake(unittest.IsolatedAsyncioTestCase):
    """With `initialize`, where the server sends elicitation requests."""

    mode, version = "legacy", "2025-11-25"

    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.workspace = self.home / "project"
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin"}
        subprocess.run(["git", "init", "-q", self.workspace], env=self.env, check=True)

    def connect(self, *flags, **options):
        arguments = ["mcp", "--workspace", str(self.workspace), *flags]
        server = StdioServerParameters(command=BINARY, args=arguments, env=self.env)
        return Client(server, mode=self.mode, read_timeout_seconds=30, **options)

    def stockade(self, *arguments):
        return subprocess.check_output([BINARY, *arguments], env=self.env)

    async def test_every_tool_works(self):
        async with self.connect() as client:
            self.assertEqual(client.protocol_version, self.version)
            unused = {tool.name for tool in (await client.list_tools()).tools}

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                self.assertFalse(result.is_error, result)
                unused.discard(name)
                return result.structured_content

            await call("write_file", path="a.txt", content="one\n")
            await call("edit_file", path="a.txt", old="one", new="two")
            self.assertEqual((await call("read_file", path="a.txt"))["content"], "two\n")
            status = await call("git", args=["status", "--short"])
            self.assertEqual(status["stdout"]["text"], "?? a.txt\n")
            await call("bash", command="echo three > a.txt")
            self.assertIn("-two\n+three\n", (await call("diff"))["diff"])
            await call("undo")
            self.assertEqual((self.workspace / "a.txt").read_text(), "two\n")

            await call("apply_patch", patch="--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-two\n+2\n")
            await call("make_folder", path="sub")
            await call("move_path", path="a.txt", to="sub/b.txt")
            self.assertEqual((await call("search", pattern="^2"))["matches"][0]["line"], 1)
            self.assertEqual((await call("glob", pattern="*.txt"))["paths"], ["sub/b.txt"])
            self.assertEqual((await call("list_folder", path="sub"))["entries"][0]["name"], "b.txt")
            self.assertEqual((await call("stat", path="sub"))["kind"], "folder")
            await call("remove_path", path="sub", recursive=True)
            self.assertFalse((self.workspace / "sub").exists())

            job = (await call("bash", command="cat", background=True))["job"]
            await call("job_signal", job=job, signal="CONT")
            await call("job_write", job=job, data="hello\n")
            self.assertEqual((await call("job_poll", job=job, wait_s=20))["stdout"], "hello\n")
            self.assertEqual((await call("job_list"))["jobs"][0]["job"], job)
            self.assertEqual((await call("job_stop", job=job))["report"]["status"], "cancelled")
            self.assertEqual(unused, set())

    async def test_a_refusal_names_its_grant(self):
        (self.workspace / "a.key").write_text("hunter2")
        async with self.connect() as client:
            result = await client.call_tool("bash", {"command": "cat a.key"})
        self.assertTrue(result.is_error)
        self.assertIn("--allow-read", result.content[0].text)
        self.assertNotIn("hunter2", str(result))

    async def test_an_image_comes_as_an_image(self):
        async with self.connect() as client:
            result = await client.call_tool("bash", {"command": f"base64 -d <<< {PIXEL} > a.png"})
        image = result.content[1]
        self.assertEqual(image.mime_type, "image/png")
        self.assertEqual(base64.b64decode(image.data), (self.workspace / "a.png").read_bytes())

    async def test_progress_arrives_and_cancelling_ends_the_command(self):
        messages = []

        async def progress(_seconds, _total, message):
            messages.append(message)

        script = "trap 'touch ended' TERM; echo working; sleep 600 & wait"
        async with self.connect() as client:
            call = client.call_tool("bash", {"command": script}, progress_callback=progress)
            task = asyncio.create_task(call)
            await eventually(lambda: "working" in messages)
            task.cancel()
            await eventually((self.workspace / "ended").exists)

    async def test_the_user_is_asked_through_the_client(self):
        questions = []
        replies = [
            types.ElicitResult(action="decline"),
            types.ElicitResult(action="accept", content={"decision": "once"}),
            types.ElicitResult(action="accept", content={"decision": "session"}),
        ]

        async def answer(_context, params):
            questions.append(params.message)
            return replies.pop(0)

        async with self.connect("--approval", "on", elicitation_callback=answer) as client:
            results = [await client.call_tool("bash", {"command": "echo >> n"}) for _ in range(4)]
        self.assertEqual([result.is_error for result in results], [True, False, False, False])
        self.assertEqual((self.workspace / "n").read_text(), "\n" * 3)
        self.assertEqual(["echo >> n" in question for question in questions], [True] * 3)

    async def test_a_client_that_cannot_ask_waits_for_stockade_approve(self):
        async with self.connect("--approval", "on") as client:
            task = asyncio.create_task(client.call_tool("bash", {"command": "touch made"}))
            [pending] = await eventually(lambda: json.loads(self.stockade("approve", "--json")))
            self.assertFalse((self.workspace / "made").exists())
            self.stockade("approve", pending["request"], "once")
            self.assertFalse((await task).is_error)
        self.assertTrue((self.workspace / "made").exists())


class Rounds(Handshake):
    """With `server/discover`, where the server answers that input is required."""

    mode, version = "auto", "2026-07-28"

    async def test_state_is_good_once_and_only_unaltered(self):
        async def unused(_context, _params):
            self.fail("the rounds are made by hand")

        async with self.connect("--approval", "on", elicitation_callback=unused) as client:

            def call(**retry):
                arguments = {"command": "echo >> n"}
                return client.session.call_tool(
                    "bash", arguments, allow_input_required=True, **retry
                )

            asked = await call()
            accept = {key: types.ElicitResult(action="accept") for key in asked.input_requests}
            with self.assertRaisesRegex(MCPError, "requestState is unknown"):
                await call(input_responses=accept, request_state=asked.request_state[::-1])
            await call(input_responses=accept, request_state=asked.request_state)
            with self.assertRaisesRegex(MCPError, "requestState is unknown"):
                await call(input_responses=accept, request_state=asked.request_state)
        self.assertEqual((self.workspace / "n").read_text(), "\n")


if __name__ == "__main__":
    unittest.main()
