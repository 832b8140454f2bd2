"""The Python SDK's driver. It answers each action on stdin with the ms that it took."""

import asyncio
import subprocess
import sys
import time

from stockade import AsyncClient, Client

TRUE = ["/bin/sh", "-c", "true"]


async def main() -> None:
    with Client() as client:
        async with AsyncClient() as async_client:
            blocking = client.open(approval="allow")
            awaited = await async_client.open(approval="allow")
            for action in sys.stdin:
                start = time.perf_counter()
                if action == "bare\n":
                    status = subprocess.run(TRUE, capture_output=True).returncode
                elif action == "session\n":
                    status = blocking.exec(TRUE)["exit_code"]
                else:
                    status = (await awaited.exec(TRUE))["exit_code"]
                assert status == 0
                print(1000 * (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
