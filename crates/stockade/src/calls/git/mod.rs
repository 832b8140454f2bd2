//! A call of the git tool.

mod arguments;

use crate::Error;

/// A call of the git tool. Output over the limit fails it with
/// [`TooLarge`](crate::ErrorCode::TooLarge).
///
/// One that only reads needs no approval, and runs in `read-only` mode.
#[derive(Clone, Debug)]
pub struct Git {
    pub(crate) arguments: Vec<String>,
    pub(crate) stdin: Option<String>,
    pub(crate) writes: bool,
}

impl Git {
    /// A subcommand and its arguments. Refuses subcommands that the tool doesn't offer, and options
    /// that write elsewhere or run programs.
    pub fn new(arguments: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        let arguments: Vec<_> = arguments.into_iter().map(Into::into).collect();
        Ok(Self { writes: arguments::check(&arguments)?, arguments, stdin: None })
    }

    /// Gives `apply` its patch.
    #[must_use]
    pub fn stdin(self, text: impl Into<String>) -> Self {
        Self { stdin: Some(text.into()), ..self }
    }

    /// Switches to a branch. Its name is never taken for an option, a path or a revision.
    pub fn switch(branch: &str) -> Result<Self, Error> {
        Self::new(["switch", "--", branch_name(branch)?])
    }

    /// Creates a branch, and switches to it.
    pub fn switch_to_new(branch: &str) -> Result<Self, Error> {
        Self::new(["switch".into(), format!("--create={}", branch_name(branch)?)])
    }
}

/// Git expands `-`, `@{…}` and `…...…` wherever it takes a branch, and allows none in a name.
fn branch_name(name: &str) -> Result<&str, Error> {
    match matches!(name, "" | "-" | "@") || name.contains("@{") || name.contains("..") {
        true => Err(Error::invalid(format!("{name:?} is not a branch's name"))),
        false => Ok(name),
    }
}
