//! Starts one call's bash from a shell's state, and takes the state that it leaves.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_jail::stdio::anonymous_file;
use stockade_policy::Environment;

use super::dump;
use super::state::{Part, ShellChange, ShellState};
use super::syntax::replace_last_job;

/// Runs [`START`] and the script, and saves the state even if the script has replaced the exit
/// trap. It has few words, for `pkill -f` to match.
const CALL: &str = concat!(
    r#"IFS= read -rd '' __stockade_1 <&213; eval "$__stockade_1"; "#,
    r#"\builtin eval -- "$__stockade_2"; "#,
    r#"{ __stockade_1=$?; \builtin eval "$__stockade_3"; } >&- 2>&-; \builtin exit "$__stockade_1""#,
);
const _: () = assert!(stockade_jail::EXTRA_FD == 213, "the scripts name it");
const START: &str = include_str!("start.bash");
const PRINT: &str = include_str!("print.bash");
const MAX_STATE_BYTES: u64 = 2 << 20;

const REPLACED: &str = "the shell ended before its state was saved, and is replaced by one with \
    the folder, variables and functions that it had before this call";
const WIDER: &str = "in a wider mode a call takes only the shell's folder and exported variables, \
    and leaves the shell as it was";

/// A call's part in a lasting shell.
#[derive(Clone)]
pub struct ShellCall {
    /// What it takes over.
    pub state: Arc<ShellState>,
    /// Is given what it changes. A background job has none.
    pub save: Option<Arc<dyn Fn(ShellChange) + Send + Sync>>,
    pub new_bash: NewBash,
    /// Whether it has more rights than the calls that made the state.
    pub is_wider: bool,
    /// Whether what it leaves running may go on.
    pub has_room: bool,
}

/// What a bash last started with, by its environment. Printing that is a quarter of what a shell costs.
#[derive(Clone, Default)]
pub struct NewBash(Arc<Mutex<Option<Known>>>);

type Known = (Variables, Arc<ShellState>);
type Variables = Vec<(OsString, OsString)>;

/// The same, with the file that its bash reads and writes.
pub struct StartedShell {
    pub call: ShellCall,
    pub file: File,
    /// Where what bash prints begins.
    printed_at: u64,
    /// What it starts with, or else the environment that it will print that for.
    start: Result<Arc<ShellState>, Variables>,
}

impl ShellCall {
    /// Also gives the arguments for bash. The script is not among them.
    pub fn start(
        self,
        mut script: Vec<u8>,
        env: &Environment,
    ) -> io::Result<(StartedShell, [OsString; 3])> {
        if self.state.0.contains_key(&Part::Variable("__stockade_last".into())) {
            script = replace_last_job(&script, b"${!:-$__stockade_last}");
        }
        let env = Vec::from_iter(env.iter().map(|(name, it)| (name.to_owned(), it.value.clone())));
        let known = lock(&self.new_bash.0).as_ref().filter(|it| it.0 == env).map(|it| it.1.clone());
        let first = if known.is_some() { "__stockade_known=1\n" } else { "" }.to_owned() + START;
        let start = known.ok_or(env);
        let texts =
            [first.as_bytes(), PRINT.as_bytes(), &self.state.script(), &script, b""].join(&0);
        let (file, printed_at) = (anonymous_file(&texts[..])?, texts.len() as u64);
        let arguments = ["-c", "--", CALL].map(OsString::from);
        Ok((StartedShell { call: self, file, printed_at, start }, arguments))
    }
}

impl StartedShell {
    /// Call it once its bash has ended. Gives what the caller should know.
    pub fn save(mut self) -> Option<&'static str> {
        let save = self.call.save.take()?;
        if self.call.is_wider {
            return Some(WIDER);
        }
        let Some(state) = self.read() else { return Some(REPLACED) };
        let change = ShellChange::between(&self.call.state, &state);
        if !change.is_empty() {
            save(change);
        }
        None
    }

    fn read(&mut self) -> Option<ShellState> {
        let mut printed = Vec::with_capacity(1 << 15);
        self.file.seek(SeekFrom::Start(self.printed_at)).ok()?;
        (&self.file).take(MAX_STATE_BYTES).read_to_end(&mut printed).ok()?;
        let (start, rest) = match &mut self.start {
            Ok(known) => (known.clone(), &printed[..]),
            Err(env) => {
                let (start, rest) = dump::read(&printed)?;
                let start = Arc::new(start);
                *lock(&self.call.new_bash.0) = Some((std::mem::take(env), start.clone()));
                (start, rest)
            }
        };
        Some(ShellState::between(&start, &dump::read(rest)?.0))
    }
}
