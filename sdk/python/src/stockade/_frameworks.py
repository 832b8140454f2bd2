"""Reports and errors in the terms that agent frameworks use."""

import shlex

from .protocol import Report

# For a command that is to have no timeout, where a session's default is 120 s.
NO_TIMEOUT_S = 365 * 24 * 3600
# The errors that a model brings about, and so is shown, with the status of a refused `run`.
REFUSALS = ("denied", "not_approved", "invalid_input", "too_large")
REFUSED = 125


def with_notes(text: str, report: Report) -> str:
    """Adds a line for each refusal, and for the limit that ended the command."""
    notes = []
    for denial in report["denials"]:
        how = denial.get("allow") or shlex.join(denial["grant"] or [])
        remedy = f"the user can allow it with {how}" if how else "nothing allows it"
        notes.append(
            f"denied: {denial['operation']} {denial['target']} ({denial['rule']}); {remedy}"
        )
    if report["status"] == "timed_out":
        notes.append(f"timed out after {report['duration_ms'] / 1000:.1f} s")
    if report["limit"]:
        notes.append(f"killed for exceeding the limit on {report['limit']}")
    if notes and text and not text.endswith("\n"):
        text += "\n"
    return text + "".join(f"stockade: {note}\n" for note in notes)


def is_about_a_folder(message: str) -> bool:
    """The protocol has no code for EISDIR, but an error names its errno."""
    return message.endswith("(os error 21)")
