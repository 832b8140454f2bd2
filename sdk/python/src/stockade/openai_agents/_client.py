"""The sandbox client, which makes, resumes and deletes sandboxes."""

import os
import uuid
from collections.abc import Sequence
from typing import Literal

from agents.sandbox import Manifest
from agents.sandbox.session import (
    BaseSandboxClient,
    BaseSandboxClientOptions,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import NoopSnapshot, SnapshotBase, SnapshotSpec, resolve_snapshot

from .. import _workspaces
from .._server import StrPath
from .._users import require_unix
from ..protocol import Policy
from ._session import Settings, StockadeSandboxSession, StockadeSandboxSessionState


class StockadeSandboxClientOptions(BaseSandboxClientOptions):
    type: Literal["stockade"] = "stockade"
    exposed_ports: tuple[int, ...] = ()
    """Ports of the sandbox's `localhost` that `resolve_exposed_port` gives the host."""


class StockadeSandboxClient(BaseSandboxClient[StockadeSandboxClientOptions | None]):
    """Gives each sandbox a new workspace in `directory`, or else works in your own `workspace`.

    What a sandbox may reach is set here, and not in the state that is stored for a resume.
    `options` are those of `Client`. It asks for no approval: tools have `needs_approval`.
    """

    backend_id = "stockade"
    supports_default_options = True

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        policy: Policy | None = None,
        options: Sequence[StrPath] = (),
        directory: StrPath = _workspaces.PARENT,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
    ) -> None:
        require_unix()
        workspace = None if workspace is None else os.path.realpath(workspace)
        self._settings = Settings(workspace, os.path.realpath(directory), policy or {}, options)
        self._instrumentation = instrumentation
        self._dependencies = dependencies

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: StockadeSandboxClientOptions | None = None,
    ) -> SandboxSession:
        session_id = uuid.uuid4()
        state = StockadeSandboxSessionState(
            session_id=session_id,
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            exposed_ports=options.exposed_ports if options else (),
        )
        return await self.resume(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Starting it takes up the earlier workspace and session, or else restores the snapshot."""
        if not isinstance(state, StockadeSandboxSessionState):
            raise TypeError(f"Stockade can't resume a sandbox of the type {state.type!r}")
        state.assert_path_grants_rebound()
        if self._settings.workspace:
            # Restoring a snapshot begins by emptying the workspace.
            state = state.model_copy(update={"snapshot": NoopSnapshot(id=state.snapshot.id)})
        inner = StockadeSandboxSession(state, self._settings)
        return self._wrap_session(inner, instrumentation=self._instrumentation)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        if not isinstance(session._inner, StockadeSandboxSession):
            raise TypeError("Stockade can only delete a sandbox of its own")
        await session._inner.delete()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, StockadeSandboxSessionState)
