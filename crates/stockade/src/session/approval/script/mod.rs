//! What a shell script would run, from a real parse.

mod syntax;
#[cfg(test)]
mod tests;
mod word;
mod wrappers;

/// A word of a command, without its quotes. `None` if only running the script would tell.
pub type Word = Option<String>;

/// The commands of a script.
#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command at any depth, as its program and arguments. One that another command
    /// is known to launch, as `env` and `sh -c` do, is not among them: see [`Self::launched`].
    pub commands: Vec<Vec<Word>>,
    /// Whether running those commands is all that it does: no assignment, no redirection to a file
    /// and no syntax beyond chains, pipes, groups and substitutions.
    pub is_plain: bool,
    /// Whether the parse gave up, so that commands may be missing.
    pub is_incomplete: bool,
}

impl Script {
    pub fn parse(text: &[u8]) -> Self {
        syntax::parse(text)
    }

    /// One program and its arguments, which no shell reads.
    pub fn of_argv<'a>(argv: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let words = argv.into_iter().map(|word| str::from_utf8(word).ok().map(String::from));
        Self { commands: vec![words.collect()], is_plain: true, is_incomplete: false }
    }

    /// Whether `wanted` holds for a command, or for one that a command may launch.
    pub fn launched(&self, wanted: &dyn Fn(&[Word]) -> bool) -> bool {
        wrappers::any(self, wanted, false, 0)
    }

    /// Whether it, or a script that it launches, is past what is read.
    pub fn has_unread_part(&self) -> bool {
        wrappers::any(self, &|_| false, true, 0)
    }
}

/// The last component of a program's path.
pub fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}
