//! What of a shell's state can change the meaning of a script.

use std::collections::HashSet;

use super::dump::Declaration;
use super::state::{OWN, Part, ShellState};

/// These act on a script that doesn't name them, exported or not.
const IMPLIED: &[&str] = &[
    "CDPATH",
    "EXECIGNORE",
    "GLOBIGNORE",
    "HOME",
    "IFS",
    "PATH",
    "POSIXLY_CORRECT",
    "PS4",
    "command_not_found_handle",
];

/// The words by which a script goes back to an earlier folder.
const GOING_BACK: &[&str] = &["-", "~-", "OLDPWD", "popd", "pushd"];

/// Names, each with its text.
type Named = Vec<(Vec<u8>, Vec<u8>)>;

/// Where both are empty, the script means what it would in a new shell.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Context {
    /// `PWD` is among them if the shell has moved.
    pub variables: Named,
    /// Functions, aliases, traps and options.
    pub definitions: Named,
    /// The names of the functions and aliases among those.
    pub commands: Vec<String>,
    pub has_traps: bool,
}

/// All that may be a name in `text`, however it is quoted.
fn words(text: &[u8]) -> HashSet<String> {
    let text = String::from_utf8_lossy(text).replace("\\\n", "").replace(['\\', '\'', '"'], "");
    let commands = text.split(|c: char| c.is_whitespace() || "|&;()<>`{}$=".contains(c));
    let variables = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    commands.chain(variables).map(String::from).collect()
}

fn alias_names(aliases: &[u8]) -> impl Iterator<Item = &str> {
    aliases.split(|&byte| byte == b'\n').filter_map(|line| {
        let name = line.strip_prefix(b"\\builtin alias ")?.split(|&byte| byte == b'=').next()?;
        str::from_utf8(name).ok()
    })
}

impl ShellState {
    /// It follows each part that the script names to those that the part names.
    pub fn context(&self, script: &[u8]) -> Context {
        let (mut context, mut waiting) = (Context::default(), Vec::from_iter(&self.0));
        if waiting.is_empty() {
            return context;
        }
        let mut named = words(script);
        named.extend(IMPLIED.iter().map(|name| name.to_string()));
        let goes_back = GOING_BACK.iter().any(|word| named.contains(*word));
        while let Some(at) = waiting.iter().position(|(part, text)| match part {
            Part::FolderStack => goes_back,
            Part::Variable(name) if name == "OLDPWD" => goes_back,
            // A virtualenv sets the prompt and leaves it, and no script shows one.
            Part::Variable(name)
                if name.starts_with(OWN) || name == "PS1" && !named.contains(name) =>
            {
                false
            }
            Part::Variable(name) => {
                named.contains(name) || Declaration::parse(text).is_none_or(|it| it.is_exported())
            }
            Part::Function(name) => {
                named.contains(name) || text.ends_with(exported(name).as_bytes())
            }
            Part::Aliases => alias_names(text).any(|name| named.contains(name)),
            Part::Folder | Part::Umask | Part::Option(_) | Part::Traps => true,
        }) {
            let (part, text) = waiting.remove(at);
            let definition = text.strip_prefix(b"\\builtin ").unwrap_or(text).trim_ascii_end();
            let (list, name, shown) = match part {
                Part::Folder => (&mut context.variables, "PWD", &text[..]),
                Part::Variable(name) => {
                    let value = Declaration::parse(text).map_or(&b"(unset)"[..], |it| it.shown());
                    (&mut context.variables, &name[..], value)
                }
                Part::Function(name) | Part::Option(name) => {
                    (&mut context.definitions, &name[..], definition)
                }
                Part::FolderStack => (&mut context.definitions, "(folders)", definition),
                Part::Umask => (&mut context.definitions, "(umask)", definition),
                Part::Aliases => (&mut context.definitions, "(aliases)", definition),
                Part::Traps => (&mut context.definitions, "(traps)", definition),
            };
            list.push((name.into(), shown.into()));
            match part {
                Part::Function(name) => context.commands.push(name.clone()),
                Part::Aliases => context
                    .commands
                    .extend(alias_names(text).filter(|it| named.contains(*it)).map(String::from)),
                _ => context.has_traps |= *part == Part::Traps,
            }
            if *part != Part::Folder {
                named.extend(words(shown));
            }
        }
        context
    }
}

/// How the definition of a function ends if every script that is started gets it too.
fn exported(name: &str) -> String {
    format!("declare -fx {name}\n")
}
