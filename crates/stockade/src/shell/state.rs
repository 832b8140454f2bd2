//! What a shell's calls have changed, as the lines that change a new bash likewise.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::dump::Declaration;
use super::syntax::quoted;

/// The start of the names that Stockade's own scripts use.
pub const OWN: &str = "__stockade_";
const JOBS: &str = include_str!("jobs.bash");
const ENTER: &[u8] = b"; cd -- \"$__stockade_lost\" 2>&- && __stockade_lost=\n";
const REFUSE_IF_LOST: &[u8] = br#"if [[ $__stockade_lost ]]; then
    \builtin echo "stockade: nothing ran, since the shell can no longer enter $__stockade_lost; it is now in $PWD" >&2
    \builtin exit 1
fi"#;

/// One part of a shell's state. They are restored in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    /// Its text is the path alone.
    Folder,
    FolderStack,
    Umask,
    Variable(String),
    Option(String),
    Function(String),
    Aliases,
    Traps,
}

/// How a shell differs from a new one. What the policy gives each call is therefore not in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(Part, Vec<u8>)>", into = "Vec<(Part, Vec<u8>)>")]
pub struct ShellState(pub(super) BTreeMap<Part, Vec<u8>>);

/// What one call did to it. `None` puts a part back as a new shell has it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShellChange(Vec<(Part, Option<Vec<u8>>)>);

impl From<Vec<(Part, Vec<u8>)>> for ShellState {
    fn from(parts: Vec<(Part, Vec<u8>)>) -> Self {
        Self(parts.into_iter().collect())
    }
}

impl From<ShellState> for Vec<(Part, Vec<u8>)> {
    fn from(state: ShellState) -> Self {
        state.0.into_iter().collect()
    }
}

impl ShellChange {
    pub fn between(old: &ShellState, new: &ShellState) -> Self {
        let set = new.0.iter().filter(|(part, text)| old.0.get(part) != Some(text));
        let gone = old.0.keys().filter(|part| !new.0.contains_key(part));
        let set = set.map(|(part, text)| (part.clone(), Some(text.clone())));
        Self(set.chain(gone.map(|part| (part.clone(), None))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl ShellState {
    /// How `end` differs from `start`, where both are all that one bash had.
    pub(super) fn between(start: &Self, end: &Self) -> Self {
        let undo = |part: &Part| match part {
            Part::Variable(name) => Some(format!("unset -v {name}\n").into_bytes()),
            Part::Option(name) => Some(option_line(name, false)),
            _ => None,
        };
        let changed = ShellChange::between(start, end).0.into_iter();
        Self(
            changed
                .filter_map(|(part, text)| Some((part.clone(), text.or(undo(&part))?)))
                .collect(),
        )
    }

    /// Calls that overlap each change only their own parts.
    pub fn apply(&mut self, change: ShellChange) {
        for (part, text) in change.0 {
            match text {
                Some(text) => self.0.insert(part, text),
                None => self.0.remove(&part),
            };
        }
    }

    /// Where it is, as a command sees that, if it has moved.
    pub fn folder(&self) -> Option<&Path> {
        self.0.get(&Part::Folder).map(|path| Path::new(OsStr::from_bytes(path)))
    }

    /// What a call takes over: not what it sets itself. A confined command wrote all of it, so a
    /// call with more rights takes only what an approver can read in full and that runs nothing.
    pub fn for_call(&self, has_folder: bool, variables: &[&OsStr], is_wider: bool) -> Self {
        let is_taken = |(part, text): &(&Part, &Vec<u8>)| match part {
            Part::Folder => !has_folder,
            Part::Variable(name) if variables.contains(&name.as_ref()) => false,
            Part::Variable(_) if is_wider => {
                Declaration::parse(text).is_some_and(|it| it.is_plain_export())
            }
            _ => !is_wider,
        };
        Self(
            self.0
                .iter()
                .filter(is_taken)
                .map(|(part, text)| (part.clone(), text.clone()))
                .collect(),
        )
    }

    /// The script that restores it. It exits if the folder is gone, since a command that was meant
    /// for there could do harm elsewhere.
    pub(super) fn script(&self) -> Vec<u8> {
        let (mut script, mut ending) = (Vec::new(), Vec::new());
        for (part, text) in &self.0 {
            match part {
                Part::Folder => {
                    script.extend([b"__stockade_lost=", &quoted(text)[..], ENTER].concat());
                    ending.extend(REFUSE_IF_LOST);
                }
                Part::Variable(name) => {
                    script.extend([format!("unset -v {name}\n").as_bytes(), text].concat());
                    if name == "__stockade_texts" && !text.ends_with(b"=()\n") {
                        script.extend(JOBS.bytes());
                    }
                }
                _ => script.extend(text),
            }
        }
        [script, ending].concat()
    }
}

/// `name` starts with `-o ` if it is an option of `set`.
pub(super) fn option_line(name: &str, is_on: bool) -> Vec<u8> {
    format!("\\builtin shopt -{} {name}\n", if is_on { 's' } else { 'u' }).into_bytes()
}
