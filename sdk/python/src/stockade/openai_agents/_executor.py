"""The executor of a `ShellTool`."""

from agents import ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult

from .._async import AsyncSession
from .._errors import StockadeError
from .._frameworks import REFUSED, SHELL, refusal, with_notes


class StockadeExecutor:
    """Runs a shell call's commands in turn, in a lasting shell, until one times out."""

    def __init__(self, session: AsyncSession) -> None:
        if not isinstance(session, AsyncSession):
            raise TypeError("the executor needs a session from `await AsyncClient().open(...)`")
        self.session = session

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        outputs: list[ShellCommandOutput] = []
        for command in action.commands:
            outputs.append(await self._run(command, action.timeout_ms or None))
            if outputs[-1].status == "timeout":
                break
        return ShellResult(outputs, action.max_output_length)

    async def _run(self, command: str, timeout_ms: int | None) -> ShellCommandOutput:
        try:
            report = await self.session.exec(command, shell=SHELL, timeout_ms=timeout_ms)
        except StockadeError as error:
            refused = ShellCallOutcome("exit", REFUSED)
            return ShellCommandOutput("", refusal(error), refused, command)
        outcome = ShellCallOutcome("exit", report["exit_code"])
        if report["status"] == "timed_out":
            outcome = ShellCallOutcome("timeout")
        stderr = with_notes(report["stderr"]["text"], report)
        return ShellCommandOutput(report["stdout"]["text"], stderr, outcome, command)
