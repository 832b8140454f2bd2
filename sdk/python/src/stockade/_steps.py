"""Each operation as the requests that it makes. The sync and async clients carry them out."""

import json
import os
from collections.abc import Mapping, Sequence
from signal import Signals
from typing import Any, Unpack, cast

from . import protocol as p
from ._errors import StockadeError
from ._files import FileSteps
from ._forks import ForkSteps, path_text
from ._requests import Listener, Steps, encoded, request
from ._server import StrPath

Command = str | Sequence[StrPath]

POLL_MS = 60_000


def exec_params(session: str, command: Command, options: p.ExecOptions) -> p.ExecParams:
    params = cast(p.ExecParams, {**options, "session": session})
    if isinstance(command, str):
        params["script"] = command
    else:
        params["argv"] = [os.fspath(word) for word in command]
    return params


def audit(session: str | None, workspace: str | None) -> Steps[Sequence[p.AuditEntry]]:
    entries: list[p.AuditEntry] = []
    params = p.AuditParams(session=session, workspace=workspace)
    while True:
        page = yield from request(p.AUDIT, params)
        entries += page["entries"]
        if page["next_cursor"] is None:
            return entries
        params["cursor"] = page["next_cursor"]


class ClientSteps(ForkSteps):
    _hello: p.Hello | None = None

    def _get_hello(self) -> Steps[p.Hello]:
        """The server's version, limits and isolation."""
        hello = self._hello or (yield from request(p.HELLO, p.HelloParams()))
        if hello["protocol"] != p.PROTOCOL:
            theirs = f"Stockade {hello['version']} speaks protocol {hello['protocol']}"
            advice = "install matching versions"
            raise StockadeError("invalid_input", f"{theirs}, this SDK {p.PROTOCOL}; {advice}")
        self._hello = hello
        return hello

    def _audit(
        self, workspace: StrPath | None = None, *, session: str | None = None
    ) -> Steps[Sequence[p.AuditEntry]]:
        """The audit trail of a workspace, or of one of its sessions, oldest first."""
        return audit(session, path_text(workspace))

    def _open(self, workspace: StrPath | None, params: p.OpenParams) -> Steps[p.SessionState]:
        yield from self._get_hello()
        params["workspace"] = path_text(workspace)
        given = {name: value for name, value in params.items() if value is not None}
        return (yield from request(p.SESSION_OPEN, cast(p.OpenParams, given)))


class SessionSteps(FileSteps):
    """`call` is always an id that `authorize` approved for the same arguments."""

    def __init__(self, state: p.SessionState) -> None:
        self.id = state["session"]
        self.workspace = state["workspace"]
        self.workspace_at = state["workspace_at"]
        self.fork = state["fork"]

    def _exec(
        self,
        command: Command,
        *,
        on_event: Listener | None = None,
        **options: Unpack[p.ExecOptions],
    ) -> Steps[p.Report]:
        """Runs a script for bash, or a list of a program and its arguments, to its end."""
        params = exec_params(self.id, command, options)
        return cast(p.Report, (yield from request(p.EXEC, params, on_event)))

    def _start(self, command: Command, options: p.ExecOptions) -> Steps[str]:
        params = exec_params(self.id, command, options)
        params["background"] = True
        started = yield from request(p.EXEC, params)
        return cast(p.ExecutedJob, started)["job"]

    def _cancel(self, run: str | None = None) -> Steps[None]:
        """Ends one run, or else all that the session has running and pending."""
        yield from request(p.CANCEL, p.CancelParams(session=self.id, run=run))

    def _git(
        self, *args: str, stdin: str | None = None, call: str | None = None
    ) -> Steps[p.Report]:
        """The git tool. Its reading subcommands need no approval. `stdin` is for `apply`."""
        return request(p.GIT, p.GitParams(session=self.id, args=list(args), stdin=stdin, call=call))

    def _switch(
        self, branch: str, *, create: bool = False, call: str | None = None
    ) -> Steps[p.Report]:
        """Switches to a branch, whose name is never taken for an option or a path."""
        params = p.SwitchParams(session=self.id, branch=branch, create=create, call=call)
        return request(p.GIT_SWITCH, params)

    def _log(self) -> Steps[Sequence[p.KeptRun]]:
        """The workspace's kept runs, the latest first."""
        return (yield from request(p.LOG, p.SessionParams(session=self.id)))["runs"]

    def _show(self, id: str | None = None) -> Steps[p.KeptRun]:
        """A kept run; the latest by default."""
        return request(p.SHOW, p.RunParams(session=self.id, id=id))

    def _diff(
        self, id: str | None = None, *, since: str | None = None, patch: bool | None = None
    ) -> Steps[p.Diff]:
        """What a kept run changed, the latest by default, or all runs `since` a checkpoint."""
        return request(p.DIFF, p.DiffParams(session=self.id, id=id, since=since, patch=patch))

    def _checkpoint(self, name: str) -> Steps[p.Checkpoint]:
        """Names the workspace's present place in its history."""
        return request(p.CHECKPOINT, p.CheckpointParams(session=self.id, name=name))

    def _checkpoints(self) -> Steps[Sequence[p.Checkpoint]]:
        """The workspace's checkpoints, the earliest first."""
        return (yield from request(p.CHECKPOINTS, p.SessionParams(session=self.id)))["checkpoints"]

    def _undo(
        self,
        id: str | None = None,
        *,
        to: str | None = None,
        previous: bool | None = None,
        paths: Sequence[str] | None = None,
        force: bool = False,
        partial: bool | None = None,
        dry_run: bool = False,
        call: str | None = None,
    ) -> Steps[p.Undone]:
        """Reverts a kept run, the latest by default, or all runs back `to` a checkpoint.

        `previous` passes over undos and what they undid. `force` also reverts files that somebody
        else has changed, and `partial` leaves those and reverts the rest.
        """
        params = p.UndoParams(
            session=self.id,
            id=id,
            to=to,
            previous=previous,
            paths=None if paths is None else list(paths),
            force=force,
            partial=partial,
            dry_run=dry_run,
            call=call,
        )
        return request(p.UNDO, params)

    def _audit(self) -> Steps[Sequence[p.AuditEntry]]:
        """Its audit trail, oldest first, even once it is closed."""
        return audit(self.id, self.workspace)

    def _tools(self) -> Steps[p.Toolset]:
        """The tools to offer a model, and a paragraph for its system prompt."""
        return request(p.TOOLS_LIST, p.SessionParams(session=self.id))

    def _call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        on_event: Listener | None = None,
    ) -> Steps[p.ToolResult]:
        """Runs a model's call of one of those tools, whose `arguments` may be JSON text.

        Show the model the result's `text`. A refusal or a mistake of the model is a result too.
        """
        # As text, whatever a model made up can be sent, and is judged by the server.
        text = arguments if isinstance(arguments, str) else json.dumps(dict(arguments or {}))
        params = p.ToolCallParams(session=self.id, name=name, arguments=text)
        return request(p.TOOLS_CALL, params, on_event)

    def _authorize(self, calls: Sequence[p.ProposedCall]) -> Steps[list[str]]:
        """Asks about many calls at once, and gives the ids that may run, each once."""
        params = p.AuthorizeParams(session=self.id, calls=list(calls))
        return (yield from request(p.AUTHORIZE, params))["approved"]

    def _respond(
        self, id: str, decision: p.ApprovalDecision, calls: Sequence[str] | None = None
    ) -> Steps[None]:
        """Answers a pending request, such as one that `status` lists after a restart."""
        only = None if calls is None else list(calls)
        params = p.RespondParams(request=id, decision=decision, calls=only)
        yield from request(p.APPROVAL_RESPOND, params)

    def _grant(self, grant: Sequence[str], *, call: str | None = None) -> Steps[None]:
        """Asks for a denial's `grant`, which then lasts until the session closes."""
        params = p.GrantParams(session=self.id, grant=[*grant], call=call)
        yield from request(p.SESSION_GRANT, params)

    def _remember(
        self, grant: Sequence[str], *, scope: p.GrantScope | None = None, call: str | None = None
    ) -> Steps[p.GrantChange]:
        """Asks to store a denial's `grant`, as `stockade allow` does."""
        params = p.AllowParams(session=self.id, grant=[*grant], scope=scope, call=call)
        return request(p.GRANTS_REMEMBER, params)

    def _forget(
        self, grant: Sequence[str], *, scope: p.GrantScope | None = None, call: str | None = None
    ) -> Steps[p.GrantChange]:
        """Asks to take back a remembered grant."""
        params = p.AllowParams(session=self.id, grant=[*grant], scope=scope, call=call)
        return request(p.GRANTS_FORGET, params)

    def _remembered(self) -> Steps[Sequence[p.RememberedGrant]]:
        """The remembered grants that apply in its workspace."""
        return (yield from request(p.GRANTS_LIST, p.SessionParams(session=self.id)))["grants"]

    def _status(self) -> Steps[p.SessionState]:
        """The approval policy with its label, and the pending requests."""
        return request(p.SESSION_STATUS, p.SessionParams(session=self.id))

    def _set_approval(self, approval: p.ApprovalPolicy) -> Steps[p.ApprovalStatus]:
        """Sets the approval policy, and forgets what was approved."""
        params = p.SetApprovalParams(session=self.id, approval=approval)
        return request(p.SESSION_SET_APPROVAL, params)

    def _permissions(self, argument: str = "") -> Steps[p.PermissionsReply]:
        """Handles what a person typed after a `permissions` command."""
        params = p.PermissionsParams(session=self.id, argument=argument)
        return request(p.SESSION_PERMISSIONS, params)

    def _close(self, forget: bool) -> Steps[None]:
        try:
            yield from request(p.SESSION_CLOSE, p.CloseParams(session=self.id, forget=forget))
        except StockadeError as error:
            # A lost server has closed the session, but not forgotten it.
            if error.code != "not_found" and (forget or error.code != "closed"):
                raise


class JobSteps:
    def __init__(self, id: str) -> None:
        self.id = id

    def _poll(self, wait_ms: int = 0) -> Steps[p.Polled]:
        """The output since the last poll. With none yet, waits up to `wait_ms` for some."""
        return request(p.JOB_POLL, p.PollParams(job=self.id, wait_ms=wait_ms))

    def _wait(self) -> Steps[p.Report]:
        """Polls until it has ended."""
        while not (report := (yield from self._poll(POLL_MS)).get("report")):
            pass
        return report

    def _write(self, data: str | bytes = b"", *, close: bool = False) -> Steps[None]:
        """Writes to its stdin or its pty, and with `close` then ends its input."""
        text, encoding = encoded(data)
        params = p.JobWriteParams(job=self.id, data=text, encoding=encoding, close=close)
        yield from request(p.JOB_WRITE, params)

    def _resize(self, rows: int, columns: int) -> Steps[None]:
        """Changes the size of its pty."""
        yield from request(p.JOB_RESIZE, p.ResizeParams(job=self.id, rows=rows, columns=columns))

    def _signal(self, signal: str | int) -> Steps[None]:
        """Sends each of its processes a signal: a name such as `INT`, or a number."""
        # A name means the same on the server's system.
        given = signal.name if isinstance(signal, Signals) else signal
        yield from request(p.JOB_SIGNAL, p.SignalParams(job=self.id, signal=given))

    def _stop(self) -> Steps[p.Report]:
        """Ends its whole process tree. The report keeps the output so far."""
        yield from request(p.JOB_STOP, p.JobParams(job=self.id))
        return (yield from self._wait())
