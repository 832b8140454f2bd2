"""The workspaces that an adapter makes, shows where its framework expects them, and removes."""

import os
import shutil
from functools import partial

from ._async import AsyncClient, AsyncSession
from ._errors import StockadeError
from .protocol import Policy

# Not /tmp, of which a session has its own.
PARENT = "/var/tmp"


async def open_at(
    client: AsyncClient,
    workspace: str,
    path: str,
    policy: Policy,
    id: str | None = None,
    fork: str | None = None,
) -> AsyncSession:
    """A session that has its workspace at `path`, or at its own where nothing can be mounted."""
    open = partial(client.open, workspace, id=id, fork=fork, approval="allow", policy=policy)
    try:
        return await open(workspace_at=None if path == workspace else path)
    except StockadeError as error:
        if error.code != "cannot_confine" or not error.message.startswith("--workspace-at"):
            raise
    return await open()


def remove(root: str) -> None:
    """`TemporaryDirectory` before Python 3.11.8 would change the mode of a symlink's target."""
    os.chmod(root, 0o700)
    for parent, folders, _ in os.walk(root):
        for folder in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(folder):
                os.chmod(folder, 0o700)
    shutil.rmtree(root)
