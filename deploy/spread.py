#!/usr/bin/env python3
"""Spreads scripts over the pool of workers.yaml, each in a session and a folder of its own.

deploy/spread.py 'echo one' 'echo two' 'cat /etc/shadow'
"""

import asyncio
import json
import subprocess
import sys
from collections import deque

from stockade import AsyncClient, Disconnected

KUBECTL = ["kubectl", "--namespace", "stockade"]
SESSIONS_PER_POD = 2
SERVE_IN_NEW_FOLDER = """
    folder=$(mktemp -d /work/task.XXXXXX) && mkdir "$folder/project" || exit
    STOCKADE_STATE_DIR=$folder/state stockade serve --workspace "$folder/project" "$@"
    status=$?; chmod -R u+rwX "$folder"; rm -rf "$folder"; exit $status"""
# A container covers parts of /proc, and then no new one can be mounted in it.
OPTIONS = ["--proc", "empty"]


def ready_pods() -> list[str]:
    query = ["get", "pods", "--selector", "app.kubernetes.io/name=stockade-worker", "-o", "json"]
    return [
        pod["metadata"]["name"]
        for pod in json.loads(subprocess.check_output([*KUBECTL, *query]))["items"]
        if "deletionTimestamp" not in pod["metadata"]
        and any(it["ready"] for it in pod["status"].get("containerStatuses", []))
    ]


async def work(pod: str, scripts: deque[str]) -> int:
    """Takes scripts until none is left or the pod is lost. Gives the number that failed."""
    transport = [*KUBECTL, "exec", "-i", pod, "--", "sh", "-c", SERVE_IN_NEW_FOLDER, "sh"]
    failures = 0
    while scripts:
        script = scripts.popleft()
        try:
            async with AsyncClient(transport, options=OPTIONS) as client:
                report = await (await client.open(approval="allow")).exec(script)
        except Disconnected as error:
            # It may have run, so it is not given to another pod.
            print(json.dumps({"pod": pod, "script": script, "error": error.message}))
            return failures + 1
        print(json.dumps({"pod": pod, "script": script, "report": report}), flush=True)
        failures += report["exit_code"] != 0
    return failures


async def main() -> None:
    scripts = deque(sys.argv[1:])
    failures = await asyncio.gather(*(work(it, scripts) for it in ready_pods() * SESSIONS_PER_POD))
    if scripts:
        sys.exit(f"no worker is ready for the last {len(scripts)} scripts")
    sys.exit(any(failures))


if __name__ == "__main__":
    asyncio.run(main())
