//! Reads what `print.bash` prints. A command can write there too, so it may be anything.

use std::collections::BTreeMap;

use memchr::memmem;

use super::state::{OWN, Part, ShellState, option_line};
use super::syntax::quoted;

/// Bash sets these itself, besides those whose names start with `BASH`.
const DYNAMIC: &[&str] = &[
    "_",
    "DIRSTACK",
    "EPOCHREALTIME",
    "EPOCHSECONDS",
    "EUID",
    "FUNCNAME",
    "GROUPS",
    "HISTCMD",
    "LINENO",
    "OPTIND",
    "PIPESTATUS",
    "PPID",
    "PWD",
    "RANDOM",
    "SECONDS",
    "SHELLOPTS",
    "SHLVL",
    "SRANDOM",
    "UID",
];

/// Those of Stockade's own variables that last.
const LASTING: &[&str] = &["__stockade_jobs", "__stockade_last", "__stockade_texts"];

/// Each would break the next call, or end it at a failure that its author expects to pass.
const PASSING_OPTIONS: &[&str] = &[
    "errexit", "monitor", "noexec", "nounset", "onecmd", "pipefail", "posix", "verbose", "xtrace",
];

/// One variable, as `declare -p` prints it.
pub struct Declaration<'a> {
    flags: &'a [u8],
    pub name: &'a str,
    /// With its quotes.
    pub value: &'a [u8],
    /// Of the whole, with its line end.
    length: usize,
}

fn is_name(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && word.starts_with(|first: char| !first.is_ascii_digit())
}

/// The length of the quoted string that `text` starts with, if nothing in it would be expanded.
fn literal_length(text: &[u8]) -> Option<usize> {
    let (mut at, close) = match text {
        [b'"', ..] => (1, b'"'),
        [b'$', b'\'', ..] => (2, b'\''),
        _ => return None,
    };
    loop {
        match *text.get(at)? {
            b'\\' => at += 2,
            byte if byte == close => return Some(at + 1),
            b'$' | b'`' if close == b'"' => return None,
            _ => at += 1,
        }
    }
}

impl<'a> Declaration<'a> {
    /// The first in `text`.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (flags, rest) = text.strip_prefix(b"declare -").and_then(|rest| {
            rest.iter().position(|&byte| byte == b' ').map(|at| (&rest[..at], &rest[at + 1..]))
        })?;
        let (name, rest) = rest.split_at(rest.iter().position(|byte| b"=\n".contains(byte))?);
        let mut end = 0;
        while *rest.get(end)? != b'\n' {
            end += literal_length(&rest[end..]).unwrap_or(1);
        }
        let (value, length) =
            (rest.get(1..end).unwrap_or_default(), text.len() - rest.len() + end + 1);
        Some(Self { flags, name: str::from_utf8(name).ok()?, value, length })
    }

    pub fn is_exported(&self) -> bool {
        self.flags.contains(&b'x')
    }

    /// Whether declaring it does no more than put this very text in the environment.
    pub fn is_plain_export(&self) -> bool {
        self.flags == b"x" && literal_length(self.value) == Some(self.value.len())
    }

    /// For a person to read.
    pub fn shown(&self) -> &'a [u8] {
        self.value.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(self.value)
    }
}

/// The state that `text` starts with, and the rest. `None` if it is cut short or isn't one.
pub fn read(text: &[u8]) -> Option<(ShellState, &[u8])> {
    let sections = Vec::from_iter(text.splitn(10, |&byte| byte == 0));
    let [traps, folder, umask, names, functions, aliases, stack, variables, b".", rest] =
        sections[..]
    else {
        return None;
    };
    let texts = [
        (Part::Folder, folder.to_vec()),
        (Part::FolderStack, folder_stack(stack)),
        (Part::Umask, [b"umask ", umask].concat()),
        (Part::Aliases, with_builtin(aliases, b"alias ", b"")),
        (Part::Traps, with_builtin(traps, b"trap -- ", b" EXIT\n")),
    ];
    let mut parts = BTreeMap::from_iter(texts.into_iter().filter(|(_, text)| !text.is_empty()));
    read_variables(variables, &mut parts)?;
    read_functions(names, functions, &mut parts)?;
    Some((ShellState(parts), rest))
}

fn folder_stack(listed: &[u8]) -> Vec<u8> {
    let folders = Vec::from_iter(listed.split(|&byte| byte == b'\n').skip(1));
    let line = |folder: &&[u8]| [&b"pushd -n -- "[..], &quoted(folder), b" >&- 2>&-\n"].concat();
    folders.iter().rev().filter(|folder| !folder.is_empty()).flat_map(line).collect()
}

/// The commands in `text`, which quote with `'` alone, safe from a function of their name. One that
/// ends in `left_out` is dropped.
fn with_builtin(text: &[u8], start: &[u8], left_out: &[u8]) -> Vec<u8> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let commands = text.split_inclusive(|&byte| {
        let was_escaped = std::mem::take(&mut is_escaped);
        is_escaped = byte == b'\\' && !is_quoted && !was_escaped;
        is_quoted ^= byte == b'\'' && !was_escaped;
        byte == b'\n' && !is_quoted
    });
    let is_kept =
        |it: &&[u8]| it.starts_with(start) && (left_out.is_empty() || !it.ends_with(left_out));
    commands.filter(is_kept).flat_map(|command| [b"\\builtin ", command].concat()).collect()
}

fn read_variables(mut text: &[u8], parts: &mut BTreeMap<Part, Vec<u8>>) -> Option<()> {
    while !text.is_empty() {
        let declared @ Declaration { name, .. } = Declaration::parse(text)?;
        let line;
        (line, text) = text.split_at(declared.length);
        if let Some(kind) = [("BASHOPTS", ""), ("SHELLOPTS", "-o ")].iter().find(|it| it.0 == name)
        {
            let options = str::from_utf8(declared.shown()).ok()?.split(':');
            let options = options.filter(|it| is_name(it) && !PASSING_OPTIONS.contains(it));
            for option in options.map(|option| format!("{}{option}", kind.1)) {
                parts.insert(Part::Option(option.clone()), option_line(&option, true));
            }
        }
        let is_own = name.starts_with(OWN) && !LASTING.contains(&name);
        let is_dynamic = name.starts_with("BASH") && name != "BASH_ENV" || DYNAMIC.contains(&name);
        if is_name(name) && !is_own && !is_dynamic {
            parts.insert(Part::Variable(name.into()), line.into());
        }
    }
    Some(())
}

/// Both lists have the same order, which tells a function's start from a line of a here-document.
fn read_functions(
    names: &[u8],
    mut text: &[u8],
    parts: &mut BTreeMap<Part, Vec<u8>>,
) -> Option<()> {
    let names = String::from_utf8_lossy(names);
    let mut names = names.lines().filter_map(|line| line.rsplit(' ').next()).peekable();
    while let Some(name) = names.next() {
        let end = match names.peek() {
            Some(next) => {
                let starts = [format!("\n{next} () \n"), format!("\nfunction {next} () \n")];
                starts.iter().find_map(|start| memmem::find(text, start.as_bytes()))? + 1
            }
            None => text.len(),
        };
        let definition;
        (definition, text) = text.split_at(end);
        if !name.starts_with(OWN) && memmem::find(definition, OWN.as_bytes()).is_none() {
            parts.insert(Part::Function(name.into()), definition.into());
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quoted_literal_is_a_plain_export() {
        let is_plain = |line: &str| {
            let line = format!("declare -{line}\n");
            Declaration::parse(line.as_bytes()).is_some_and(|it| it.is_plain_export())
        };
        for line in [r#"x A="a \$b \` \" c""#, r"x A=$'a\n\'$b'", "x A=\"a\nb\""] {
            assert!(is_plain(line), "{line}");
        }
        let others = [
            r#"x A="$(id)""#,
            r#"x A="`id`""#,
            r#"x A="a"; id"#,
            r#"x A="a"$(id)"#,
            r#"x A="a" B="b""#,
            r#"ix A="a[1]""#,
            r#"nx A="B""#,
            r#"ax A=([0]="a")"#,
            r#"- A="a""#,
            r#"x A="a"#,
            "x A",
        ];
        for line in others {
            assert!(!is_plain(line), "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_makes_it_panic(text in r#"(declare -x A=|[\x00\n"'$\\a.]|f \(\) \n)*"#) {
            let _ = read(text.as_bytes());
            let _ = read_variables(text.as_bytes(), &mut BTreeMap::new());
        }
    }
}
