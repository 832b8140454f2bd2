//! A call as approval sees it, whatever its tool.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::session::approval::script::Script;
use crate::shell::Context;
use crate::{Error, ErrorCode, Mode, ReviewedCall, printable};

/// A file's content is shown whole up to this size. Longer stdin can't be reviewed.
const MAX_SHOWN_BYTES: usize = 1 << 20;
const EXCERPT_BYTES: usize = 4096;

/// When a call needs a person's approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Only if a rule says so.
    Reads,
    /// Under the policy `on`, unless rules allow it.
    Acts,
    /// Always.
    Widens,
}

/// A name and its value.
type Variable<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

/// The value of one argument.
#[derive(Debug)]
pub enum Field<'a> {
    Text(&'a [u8]),
    /// A script for the shell.
    Script(&'a [u8]),
    /// A program and its arguments. The program is given apart if the tool implies it.
    Argv(Option<&'static str>, Vec<&'a [u8]>),
    Words(Vec<&'a [u8]>),
    Variables(Vec<Variable<'a>>),
    /// Bytes for a file, which may be too many to show.
    Content(&'a [u8]),
    Plain(Value),
}

impl Field<'_> {
    /// What a shell's state adds to a call.
    pub fn of_shell(context: Context) -> impl Iterator<Item = (&'static str, Self)> {
        let lists =
            [("shell_variables", context.variables), ("shell_definitions", context.definitions)];
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| {
            (name, Self::Variables(list.into_iter().map(|(a, b)| (a.into(), b.into())).collect()))
        })
    }
}

/// A tool's name and every argument that bears on what it does.
#[derive(Debug)]
pub struct ToolCall<'a> {
    pub name: &'static str,
    pub fields: Vec<(&'static str, Field<'a>)>,
    pub need: Need,
    /// The mode that it runs in, if it runs a command.
    pub mode: Option<Mode>,
    /// Completes "Approval is needed to …".
    pub purpose: &'static str,
}

impl ToolCall<'_> {
    /// The kernel ends an argument or a variable at a NUL.
    pub fn check_nul(self) -> Result<Self, Error> {
        let has_nul = |field: &Field<'_>| match field {
            Field::Script(text) => text.contains(&0),
            Field::Argv(_, words) => words.iter().any(|word| word.contains(&0)),
            Field::Variables(all) => {
                all.iter().any(|(name, value)| name.contains(&0) || value.contains(&0))
            }
            _ => false,
        };
        match self.fields.iter().find(|(_, field)| has_nul(field)) {
            Some((name, _)) => Err(Error::invalid(format!("`{name}` contains a NUL byte"))),
            None => Ok(self),
        }
    }

    /// What it would run.
    pub fn script(&self) -> Option<Script> {
        let mut script = self.fields.iter().find_map(|(_, field)| match field {
            Field::Script(text) => Some(Script::parse(text)),
            Field::Argv(program, words) => {
                Some(Script::of_argv(program.map(str::as_bytes).into_iter().chain(words.clone())))
            }
            _ => None,
        })?;
        // What the call or its shell sets is an assignment by other means.
        script.is_plain &= !self.fields.iter().any(|(_, it)| matches!(it, Field::Variables(_)));
        Some(script)
    }

    /// The SHA-256 of the session, the tool and the arguments. Every piece is preceded by its
    /// length, so no two calls give the same bytes.
    pub fn digest(&self, session: &str) -> String {
        let mut hash = Sha256::new();
        let mut add = |pieces: &[&[u8]]| {
            hash.update(pieces.len().to_le_bytes());
            for piece in pieces {
                hash.update(piece.len().to_le_bytes());
                hash.update(piece);
            }
        };
        add(&[session.as_bytes(), self.name.as_bytes()]);
        for (name, field) in &self.fields {
            add(&[name.as_bytes()]);
            match field {
                Field::Text(bytes) | Field::Script(bytes) | Field::Content(bytes) => add(&[bytes]),
                Field::Argv(_, words) | Field::Words(words) => add(words),
                Field::Variables(all) => {
                    add(&all.iter().flat_map(|(a, b)| [&**a, b]).collect::<Vec<_>>())
                }
                Field::Plain(value) => add(&[value.to_string().as_bytes()]),
            }
        }
        format!("{:x}", hash.finalize())
    }

    /// The call for a person to read, unless nobody could.
    pub fn for_review(
        &self,
        id: &str,
        session: &str,
        max_script: usize,
    ) -> Result<ReviewedCall, Error> {
        let too_long = |what: String| {
            let advice = "put it in a file, and run that";
            Err(Error::new(ErrorCode::TooLarge, format!("{what} is too long to review; {advice}")))
        };
        let length = |bytes: &[u8]| String::from_utf8_lossy(bytes).chars().count();
        let mut arguments = serde_json::Map::new();
        for (name, field) in &self.fields {
            let characters = match field {
                Field::Script(text) => length(text),
                Field::Argv(None, words) => words.iter().map(|word| length(word)).sum(),
                _ => 0,
            };
            if characters > max_script {
                return too_long(format!(
                    "a script of {characters} characters (over {max_script})"
                ));
            }
            let shown = match field {
                Field::Text(bytes) if bytes.len() > MAX_SHOWN_BYTES => {
                    return too_long(format!("{name} of {} bytes", bytes.len()));
                }
                Field::Content(bytes) if bytes.len() > MAX_SHOWN_BYTES => {
                    let (start, digest) = (visible(&bytes[..EXCERPT_BYTES]), Sha256::digest(bytes));
                    format!("{start}\n[… {} bytes in all, SHA-256 {digest:x}]", bytes.len()).into()
                }
                Field::Text(bytes) | Field::Script(bytes) | Field::Content(bytes) => {
                    visible(bytes).into()
                }
                Field::Argv(_, words) | Field::Words(words) => {
                    words.iter().map(|word| visible(word)).collect()
                }
                Field::Variables(all) => {
                    all.iter().map(|(name, value)| (visible(name), visible(value))).collect()
                }
                Field::Plain(value) => value.clone(),
            };
            arguments.insert((*name).into(), shown);
        }
        Ok(ReviewedCall {
            id: id.into(),
            name: self.name.into(),
            arguments,
            digest: self.digest(session),
        })
    }
}

/// Keeps line ends and tabs. Spells out every other unseen character, and bytes that aren't UTF-8.
fn visible(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for piece in chunk.valid().split_inclusive(['\n', '\t']) {
            let text = piece.strip_suffix(['\n', '\t']).unwrap_or(piece);
            shown += &printable(text);
            shown += &piece[text.len()..];
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}
