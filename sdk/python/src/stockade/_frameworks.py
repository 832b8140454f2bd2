"""Reports and errors in the terms that agent frameworks use."""

import shlex
from collections.abc import Sequence

from ._errors import StockadeError
from .protocol import Denial, Report

# The lasting shell that a model's commands share.
SHELL = "main"
# For a command that is to have no timeout, where a session's default is 120 s.
NO_TIMEOUT_S = 365 * 24 * 3600
# The errors that a model brings about, and so is shown, with the status of a refused `run`.
REFUSALS = ("denied", "not_approved", "invalid_input", "too_large", "not_found", "busy")
REFUSED = 125
MAX_NOTES_OF_A_KIND = 10
# A server that only the sandbox can reach is what a model expects, so it needs no warning.
UNPUBLISHED = "which is not published"
# A command's `cwd` must be in the workspace. This takes any folder, and then the program to run.
IN_FOLDER = ["/bin/sh", "-c", 'cd -P -- "$1" && shift && exec "$@"', "sh"]


def with_notes(text: str, report: Report) -> str:
    """Adds a line for all that was refused, thrown away or killed."""
    notes = [
        *_listed("denied", [_denial(it) for it in report["denials"]]),
        *_listed("not kept", report["discarded"]),
        *_listed("killed when the command ended", report["killed"]),
        *_listed("warning", [it for it in report["warnings"] if UNPUBLISHED not in it]),
    ]
    if report["status"] == "timed_out":
        notes.append(f"timed out after {report['duration_ms'] / 1000:.1f} s")
    if report["status"] == "cancelled":
        notes.append("the command was cancelled")
    if report["limit"]:
        notes.append(f"killed for exceeding the limit on {report['limit']}")
    return noted(text, *notes)


def noted(text: str, *notes: str) -> str:
    if notes and text and not text.endswith("\n"):
        text += "\n"
    return text + "".join(f"stockade: {note}\n" for note in notes)


def refusal(error: StockadeError) -> str:
    """The output of a command that didn't run. An error that isn't the model's is raised."""
    if error.code not in REFUSALS:
        raise error
    return noted("", error.message)


def is_about_a_folder(message: str) -> bool:
    """The protocol has no code for EISDIR, but an error names its errno."""
    return message.endswith("(os error 21)")


def _denial(denial: Denial) -> str:
    how = denial.get("allow") or shlex.join(denial["grant"] or [])
    remedy = f"the user can allow it with {how}" if how else "nothing allows it"
    return f"{denial['operation']} {denial['target']} ({denial['rule']}); {remedy}"


def _listed(title: str, items: Sequence[str]) -> list[str]:
    more = len(items) - MAX_NOTES_OF_A_KIND
    shown = [*items[:MAX_NOTES_OF_A_KIND], *([f"{more} more"] if more > 0 else [])]
    return [f"{title}: {it}" for it in shown]
