//! The git tool: git, confined, with nothing that pages, prompts or runs another program.

use super::files::FileView;
use super::{Reviewable, Tool};
use crate::session::approval::Permit;
use crate::session::approval::{Field, Need, ToolCall};
use crate::{Command, Error, ErrorCode, Git, Mode, Report, Session};

const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "log.showSignature=false",
    "color.ui=never",
    "grep.fallbackToNoIndex=false",
    // The work that these leave in the background would be killed halfway.
    "gc.auto=0",
    "maintenance.auto=false",
];

const VARIABLES: &[(&str, &str)] = &[
    ("LC_ALL", "C"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Git starts no editor for a colon.
    ("GIT_EDITOR", ":"),
    ("GIT_SEQUENCE_EDITOR", ":"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    // Older versions don't know the variable above.
    ("GIT_ALLOW_PROTOCOL", "none"),
];

/// Each redirects the repository or a part of it, or names a program.
const REMOVED: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_CEILING_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM",
    "GIT_EXEC_PATH",
    "GIT_EXTERNAL_DIFF",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// These would run the diff drivers that the settings name.
const SHOW_DIFFS: &[&[&str]] = &[&["diff"], &["log"], &["show"], &["blame"], &["stash", "list"]];

/// What to do about output that is too long.
pub const NARROW_GIT_OUTPUT: &str = "ask for less, with a path, a count, --stat or --quiet";

impl Git {
    fn command(self, session: &Session) -> Result<Command, Error> {
        // A command could have put its own `git` in a writable folder, and reading asks nobody.
        let program = session.files(|files: &FileView<'_>| Ok(files.which("git", true)))?;
        let program = program.ok_or_else(|| {
            Error::new(ErrorCode::NotFound, "git is not on the PATH, outside the writable folders")
        })?;
        let mut arguments = self.arguments;
        let starts = |words: &&&[&str]| arguments.iter().take(words.len()).eq(words.iter());
        if let Some(words) = SHOW_DIFFS.iter().find(starts) {
            let at = words.len();
            arguments.splice(at..at, ["--no-ext-diff".into(), "--no-textconv".into()]);
        }
        let settings = SETTINGS.iter().flat_map(|setting| ["-c", setting]);
        let options = ["--no-pager"].into_iter().chain(settings).map(String::from);
        let argv =
            [program.into_os_string()].into_iter().chain(options.chain(arguments).map(Into::into));
        let command = REMOVED.iter().fold(Command::new(argv), Command::without_env);
        let command =
            VARIABLES.iter().fold(command, |command, (name, value)| command.env(name, value));
        let command = self.stdin.into_iter().fold(command, Command::stdin);
        let command = Command { has_new_home: true, ..command };
        Ok(if self.writes { command } else { command.mode(Mode::ReadOnly) })
    }
}

impl Reviewable for Git {
    fn describe(&self, session: &Session) -> Result<ToolCall<'_>, Error> {
        // Elsewhere it could answer an interactive mode, or name revisions and options unchecked.
        if self.stdin.is_some() && self.arguments[0] != "apply" {
            return Err(Error::invalid("the git tool takes `stdin` only for `apply`"));
        }
        let words = self.arguments.iter().map(String::as_bytes).collect();
        let mut fields = vec![("args", Field::Argv(Some("git"), words))];
        fields.extend(self.stdin.as_ref().map(|text| ("stdin", Field::Text(text.as_bytes()))));
        ToolCall {
            name: "git",
            fields,
            need: if self.writes { Need::Acts } else { Need::Reads },
            mode: self.writes.then(|| session.mode()),
            purpose: "run git",
        }
        .check_nul()
    }
}

impl Tool for Git {
    type Output = Report;

    fn execute(self, session: &Session, permit: Permit) -> Result<Report, Error> {
        let writes = self.writes;
        let report = session.exec(self.command(session)?, permit)?;
        let Some(cut) = [&report.stdout, &report.stderr].into_iter().find(|it| it.truncated) else {
            return Ok(report);
        };
        // A diff without its middle still looks whole, and would be applied or reviewed as such.
        let (bytes, id, ending) = (cut.bytes, &report.id, report.ending());
        let cause = format!("git printed {bytes} bytes, which is over the limit of --max-output");
        let message = match writes {
            true => format!("{cause}; it did run, as run {id} ({ending}), and its changes stay"),
            false => format!("{cause}; {NARROW_GIT_OUTPUT}"),
        };
        Err(Error::new(ErrorCode::TooLarge, message))
    }
}
