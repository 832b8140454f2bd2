//! The one remedy that Stockade carries out itself: an AppArmor profile for this program.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use stockade_policy::shell_words;

use super::Diagnosis;
use super::profile::Profile;
use crate::{Error, ErrorCode};

const PROFILES: &str = "/etc/apparmor.d";

/// An AppArmor profile that gives this program full isolation, and how it is installed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fix {
    /// The real path of this program.
    pub program: PathBuf,
    /// The profile's text.
    pub profile: String,
    /// The commands that load and install it, in order. Each gets the profile as its input.
    pub commands: Vec<Vec<String>>,
    /// What to know before agreeing, if someone other than root can replace the program.
    pub warning: Option<String>,
}

impl Diagnosis {
    /// The remedy that Stockade can carry out, if this host needs it. Nothing is changed yet.
    pub fn fix(&self) -> Result<Option<Fix>, Error> {
        let remedy = Some(stockade_jail::Check::APPARMOR_REMEDY);
        if !self.checks.iter().any(|it| it.remedy.as_deref() == remedy) {
            return Ok(None);
        }
        let program = std::env::current_exe().and_then(std::fs::canonicalize);
        Ok(Some(Fix::for_program(program.map_err(Error::io("find this program's path"))?)))
    }
}

impl Fix {
    fn for_program(program: PathBuf) -> Self {
        let Profile { name, text } = Profile::for_program(&program);
        let sudo = (!rustix::process::geteuid().is_root()).then_some("sudo");
        // Loaded first, since a file that the parser rejects would fail AppArmor's start at each
        // boot. Through a pipe, since a temporary file could be swapped before root reads it.
        let commands = [["apparmor_parser", "--replace"], ["tee", &format!("{PROFILES}/{name}")]]
            .map(|words| sudo.into_iter().chain(words).map(String::from).collect());
        Self { warning: warning(&program), program, profile: text, commands: commands.into() }
    }

    /// Runs the commands, for which sudo may ask for a password on the terminal. The profile applies
    /// from the program's next start.
    pub fn apply(&self) -> Result<(), Error> {
        self.commands.iter().try_for_each(|words| {
            run(words, &self.profile).map_err(|cause| {
                let line = shell_words(words.iter().map(String::as_str));
                Error::new(ErrorCode::Io, format!("the profile is not installed: `{line}` {cause}"))
            })
        })
    }
}

fn run(words: &[String], input: &str) -> Result<(), String> {
    let (program, arguments) = words.split_first().ok_or("is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut child = command.spawn().map_err(|cause| format!("can't be started: {cause}"))?;
    let written = child.stdin.take().map_or(Ok(()), |mut pipe| pipe.write_all(input.as_bytes()));
    match child.wait() {
        Ok(status) if !status.success() => Err(format!("failed with {status}")),
        waited => waited.and(written).map_err(|cause| format!("failed: {cause}")),
    }
}

fn warning(program: &Path) -> Option<String> {
    let is_roots_alone =
        |path: &Path| path.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o022 == 0);
    let open = program.ancestors().find(|path| !is_roots_alone(path))?;
    let install = ["sudo", "install", &program.to_string_lossy(), "/usr/local/bin/stockade"];
    Some(format!(
        "{open:?} can be changed without root. Whoever can change it can put any program at this \
         path, and so use the user namespaces that AppArmor restricts. It is safer to install the \
         .deb, or to run `{}` and use that copy",
        shell_words(install.into_iter())
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_others_than_root_can_change_is_warned_of() {
        assert_eq!(warning("/usr/bin/env".as_ref()), None);
        let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        assert!(warning(file.path()).unwrap().contains("can be changed without root"));
    }
}
