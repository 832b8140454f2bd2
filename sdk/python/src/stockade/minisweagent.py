"""A mini-swe-agent environment: `environment_class: stockade.minisweagent.StockadeEnvironment`."""

import os
import platform
import shlex
import threading
import weakref
from contextlib import suppress
from pathlib import PurePath
from typing import Any, cast

from minisweagent.environments.local import LocalEnvironment, LocalEnvironmentConfig

from ._errors import Disconnected, StockadeError
from ._frameworks import IN_FOLDER, REFUSED, SHELL, noted, refusal, with_notes
from ._sync import Client, Session
from .protocol import Policy


class StockadeEnvironmentConfig(LocalEnvironmentConfig):
    workspace: str = ""
    """The project's folder. A `cwd` outside it is where commands see it, such as /testbed."""
    keep_cwd: bool = False
    """Let `cd` last. mini-swe-agent's own prompts tell the model that it doesn't."""
    forward_env: list[str] = []
    """Variables of the host to pass on. `env` takes precedence."""
    interpreter: list[str] = []
    """A program that gets each command as its last argument, instead of the lasting shell."""
    policy: dict[str, Any] = {}
    """A policy file's content."""
    command: list[str] | None = None
    options: list[str] = []
    """These two are those of `Client`."""


class StockadeEnvironment(LocalEnvironment):
    """One session over a workspace. It asks for no approval: the agent has its `confirm` mode."""

    config: StockadeEnvironmentConfig

    def __init__(self, *, config_class: type = StockadeEnvironmentConfig, **kwargs: Any) -> None:
        super().__init__(config_class=config_class, **kwargs)
        config = self.config
        workspace = os.path.expanduser(config.workspace or config.cwd) or None
        is_elsewhere = os.path.isabs(config.cwd) and not PurePath(config.cwd).is_relative_to(
            os.path.abspath(workspace or "")
        )
        client = Client(config.command, options=config.options)
        try:
            self.session = client.open(
                workspace,
                approval="allow",
                policy=_policy(config),
                workspace_at=config.cwd if is_elsewhere else None,
            )
        except BaseException:
            client.close()
            raise
        # mini-swe-agent's runners drop an environment without closing it.
        self.cleanup = weakref.finalize(self, _close, client, self.session)
        # The default workspace is the whole git work tree, of which this may be a subfolder.
        here = PurePath(os.getcwd())
        self._start = config.cwd if config.workspace and config.cwd else "."
        if not workspace and here.is_relative_to(self.session.workspace):
            # On Windows, commands spell it otherwise.
            below = here.relative_to(self.session.workspace).parts
            self._start = "/".join([self.session.workspace_at, *below])
        if config.keep_cwd:
            self.session.exec(f"cd -- {shlex.quote(self._start)}", shell=SHELL)

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None
    ) -> dict[str, Any]:
        """Raises `Submitted` when the command's output hands in the result."""
        script = action.get("command", "")
        interpreter = self.config.interpreter
        command = [*interpreter, script] if interpreter else script
        if not PurePath(self.session.workspace_at, cwd).is_relative_to(self.session.workspace_at):
            command, cwd = [*IN_FOLDER, cwd, *(interpreter or ["bash", "-c"]), script], ""
        try:
            report = self.session.exec(
                command,
                shell=SHELL,
                interleave=True,
                cwd=cwd or (None if self.config.keep_cwd else self._start),
                timeout_ms=int((timeout or self.config.timeout) * 1000) or None,
            )
        except StockadeError as error:
            return {"output": refusal(error), "returncode": REFUSED, "exception_info": ""}
        text = report["stdout"]["text"]
        output = {"output": text, "returncode": report["exit_code"], "exception_info": ""}
        if report["status"] == "timed_out":
            return output | {"returncode": -1, "exception_info": with_notes("", report)}
        if report["stdout"]["truncated"]:
            # A patch without its middle must not be handed in.
            text = noted(text, "the output is over the limit, and its middle is left out")
        else:
            self._check_finished(output)
        return output | {"output": with_notes(text, report)}

    def get_template_vars(self, **kwargs: Any) -> dict[str, Any]:
        """Without the host's variables, which commands don't get either."""
        return self.config.model_dump() | platform.uname()._asdict() | kwargs


def _policy(config: StockadeEnvironmentConfig) -> Policy:
    """The variables are the shell's first state, so that a command can change them."""
    env = config.policy.get("env", {})
    env = env | {
        "pass": [*env.get("pass", []), *config.forward_env],
        "set": env.get("set", {}) | config.env,
    }
    return cast(Policy, config.policy | {"env": env})


def _close(client: Client, session: Session) -> None:
    # The garbage collector can call this on the client's own thread, which has to read the reply.
    if threading.current_thread().daemon:
        return threading.Thread(target=_close, args=[client, session], daemon=False).start()
    with client, suppress(Disconnected):
        session.close(forget=True)
