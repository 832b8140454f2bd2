#!/usr/bin/env python3
"""Tries one task four ways at once, each in a fork, and applies the attempt that tests best.

It makes a temporary project with a virtualenv, and needs no network and no model. In a checkout:

    cargo build
    STOCKADE_BINARY=target/debug/stockade PYTHONPATH=sdk/python/src examples/best_of_four.py
"""

import asyncio
import os
import tempfile
import venv
from pathlib import Path

from stockade import AsyncClient, AsyncSession

STUB = "raise NotImplementedError"
# What four agents might write in its place.
ATTEMPTS = {
    "lower": "return title.lower()",
    "replace": 'return title.lower().replace(" ", "-")',
    "regex": 'return "-".join(re.findall(r"\\w+", title.lower()))',
    "split": 'return "-".join(title.lower().split())',
}
TESTS = {"Fork": "fork", "Two words": "two-words", " Far  apart": "far-apart", "Yes, no": "yes-no"}
CHECK = f"""
from slug import slug

for title, expected in {TESTS!r}.items():
    try:
        print("pass" if slug(title) == expected else "fail")
    except NotImplementedError:
        print("fail")
"""


def make_project(project: Path) -> None:
    """Its virtualenv names it by absolute paths, as after `pip install -e .`."""
    (project / "src").mkdir(parents=True)
    (project / "src/slug.py").write_text(f"import re\n\n\ndef slug(title):\n    {STUB}\n")
    venv.create(project / ".venv", symlinks=True)
    [packages] = project.glob(".venv/lib/*/site-packages")
    (packages / "slug.pth").write_text(f"{project}/src\n")
    check = project / ".venv/bin/check"
    check.write_text(f"#!{project}/.venv/bin/python -B{CHECK}")
    check.chmod(0o755)


async def score(session: AsyncSession) -> int:
    # That is the project's own path, unless this host has no mounts and the fork is a copy.
    report = await session.exec([f"{session.workspace_at}/.venv/bin/check"])
    if report["exit_code"] != 0:
        raise RuntimeError(f"the tests did not run: {report['stderr']['text']}")
    return report["stdout"]["text"].split().count("pass")


async def attempt(client: AsyncClient, project: Path, name: str) -> int:
    async with await client.open(project, fork=name, approval="allow") as session:
        # A real agent would work here, with `session.tools()` and `session.call_tool()`.
        await session.edit("src/slug.py", STUB, ATTEMPTS[name])
        return await score(session)


def show(name: str, passed: int) -> None:
    print(f"{name}: {passed} of {len(TESTS)} tests pass")


async def best_of_four(client: AsyncClient, project: Path) -> None:
    real = await client.open(project, approval="allow")
    show("before", await score(real))

    passed = await asyncio.gather(*(attempt(client, project, name) for name in ATTEMPTS))
    scores = dict(zip(ATTEMPTS, passed, strict=True))
    for name, count in scores.items():
        show(name, count)

    best = max(scores, key=lambda name: scores[name])
    print((await client.diff_fork(best, project))["diff"], end="")
    applied = await client.apply_fork(best, project)
    print(f"applied {best}:", *(change["path"] for change in applied["changes"]))
    show("after", await score(real))

    for name in ATTEMPTS:
        await client.drop_fork(name, project, force=name != best)
    print("forks left:", len(await client.forks(project)))


async def main() -> None:
    # Not in /tmp, of which a session has its own.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        project = Path(folder).resolve() / "project"
        make_project(project)
        async with AsyncClient(env={**os.environ, "STOCKADE_STATE_DIR": f"{folder}/state"}) as it:
            await best_of_four(it, project)


if __name__ == "__main__":
    asyncio.run(main())
