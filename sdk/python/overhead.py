"""Prints, as JSON, the ms that each run of `true` took through the SDK and over bare pipes."""

import asyncio
import json
import subprocess
import sys
import time
from typing import Any

from stockade import AsyncClient, Client, binary


def bare(server: subprocess.Popen[bytes], method: str, **params: object) -> Any:
    assert server.stdin and server.stdout
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    server.stdin.write(json.dumps(request).encode() + b"\n")
    server.stdin.flush()
    response = next(line for line in server.stdout if line.startswith(b'{"jsonrpc":"2.0","id"'))
    return json.loads(response)["result"]


async def main(runs: int, pause_ms: int) -> None:
    times: dict[str, list[float]] = {"serve": [], "Python": [], "async Python": []}
    pipe = subprocess.PIPE
    with subprocess.Popen([binary(), "serve"], stdin=pipe, stdout=pipe) as server, Client() as ours:
        async with AsyncClient() as async_client:
            session = bare(server, "session.open", approval="allow")["session"]
            blocking, awaited = (
                ours.open(approval="allow"),
                await async_client.open(approval="allow"),
            )
            for way in list(times) * runs:
                await asyncio.sleep(pause_ms / 1000)
                start = time.perf_counter()
                if way == "serve":
                    bare(server, "exec", session=session, argv=["true"])
                elif way == "Python":
                    blocking.exec(["true"])
                else:
                    await awaited.exec(["true"])
                times[way].append(1000 * (time.perf_counter() - start))
    print(json.dumps(times))


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
