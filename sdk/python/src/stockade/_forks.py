"""A client's operations on the forks of a workspace, which need no session."""

import os
from collections.abc import Sequence

from . import protocol as p
from ._requests import Steps, request
from ._server import StrPath


def path_text(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)


class ForkSteps:
    """`workspace` and `policy` are always as in `open`."""

    def _create_fork(
        self,
        name: str,
        workspace: StrPath | None = None,
        *,
        fork_from: str | None = None,
        policy: p.Policy | None = None,
    ) -> Steps[p.Fork]:
        """Makes a fork now, of the real tree or of another fork. It fails if the name is taken."""
        params = p.ForkCreateParams(
            name=name, workspace=path_text(workspace), fork_from=fork_from, policy=policy
        )
        return request(p.FORK_CREATE, params)

    def _forks(self, workspace: StrPath | None = None) -> Steps[Sequence[p.Fork]]:
        """The workspace's forks, by name."""
        params = p.ForkListParams(workspace=path_text(workspace))
        return (yield from request(p.FORK_LIST, params))["forks"]

    def _diff_fork(
        self,
        name: str,
        workspace: StrPath | None = None,
        *,
        patch: bool = False,
        policy: p.Policy | None = None,
    ) -> Steps[p.Diff]:
        """What a fork has changed since it was made or last applied."""
        params = p.ForkDiffParams(
            name=name, workspace=path_text(workspace), patch=patch, policy=policy
        )
        return request(p.FORK_DIFF, params)

    def _apply_fork(
        self,
        name: str,
        workspace: StrPath | None = None,
        *,
        markers: bool = False,
        dry_run: bool = False,
        policy: p.Policy | None = None,
    ) -> Steps[p.AppliedFork]:
        """Merges a fork into the real tree, as one run that `undo` takes back.

        A conflict raises and changes nothing, unless `markers` or `dry_run` is set.
        """
        params = p.ForkApplyParams(
            name=name,
            workspace=path_text(workspace),
            markers=markers,
            dry_run=dry_run,
            policy=policy,
        )
        return request(p.FORK_APPLY, params)

    def _drop_fork(
        self, name: str, workspace: StrPath | None = None, *, force: bool = False
    ) -> Steps[None]:
        """Deletes a fork whose sessions are closed. `force` discards work that was not applied."""
        params = p.ForkDropParams(name=name, workspace=path_text(workspace), force=force)
        yield from request(p.FORK_DROP, params)
