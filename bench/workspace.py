"""Where one column of the table is measured."""

from pathlib import Path

from harness import Argv, Harness, Sample, timed

EDIT = "// An edit\n"


class Workspace:
    """A project, a home folder, and the folder in which the drivers are staged."""

    def __init__(self, harness: Harness, project: Path, staged: Path) -> None:
        self.harness, self.project, self.staged = harness, project, staged
        listed = self.call(["git", "ls-files", "*.c", "*.js", ":!*node_modules/*", ":!*.*.js"])
        names = listed.splitlines()
        # Twenty source files from all over the tree.
        self.sources = names[:: len(names) // 20][:20]

    def call(self, argv: Argv, stdin: str = "") -> str:
        return self.harness.call(argv, self.project, stdin).stdout

    def stockade(self, *arguments: str) -> Argv:
        return [self.harness.binary, *arguments]

    def bubblewrap(self, script: str) -> Argv:
        """With the shell that `run -c` takes."""
        return self.harness.bubblewrap(self.project, "bash", "-c", script)

    def sample(self, argv: Argv, first: Argv = ()) -> Sample:
        """The time of a command, without that of the one which comes first."""

        def sample() -> float:
            if first:
                self.call(first)
            return timed(lambda: self.call(argv))

        return sample

    def edit(self, text: str = EDIT) -> None:
        with (self.project / self.sources[0]).open("a") as file:
            file.write(text)

    def edit_script(self, files: int) -> str:
        return f"echo '{EDIT.strip()}' | tee -a {' '.join(self.sources[:files])}"
