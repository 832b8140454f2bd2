"""The forks that samples work in. They are in the user's state folder, as a prepared one is."""

import uuid
from contextlib import AsyncExitStack, suppress

import anyio

from .._async import AsyncClient, AsyncSession
from .._errors import Disconnected
from ._config import StockadeConfig

# The fork that each running task's samples are made from. It gives them all one starting state, and
# keeps the copy of the project that they share from being freed between samples.
_bases: dict[StockadeConfig, list[str]] = {}


async def create_base(config: StockadeConfig) -> None:
    with anyio.CancelScope(shield=True):
        name = await _create(config, config.fork_from)
        _bases.setdefault(config, []).append(name)


async def drop_base(config: StockadeConfig) -> None:
    if bases := _bases.get(config):
        await _drop(config, bases.pop(0))


async def create_for_sample(config: StockadeConfig, resources: AsyncExitStack) -> str:
    bases = _bases.get(config)
    name = await _create(config, bases[-1] if bases else config.fork_from)
    resources.push_async_callback(_drop, config, name)
    return name


async def forget(session: AsyncSession) -> None:
    """It can't be resumed without its fork."""
    with suppress(Disconnected):
        await session.close(forget=True)


async def _create(config: StockadeConfig, parent: str | None) -> str:
    name = f"inspect-{uuid.uuid4().hex[:12]}"
    async with AsyncClient(options=["--config", config.policy] if config.policy else []) as client:
        await client.create_fork(name, config.project, fork_from=parent)
    return name


async def _drop(config: StockadeConfig, name: str) -> None:
    """Through a server of its own, since the sample's may have been lost."""
    with anyio.CancelScope(shield=True):
        async with AsyncClient() as client:
            await client.drop_fork(name, config.project, force=True)
