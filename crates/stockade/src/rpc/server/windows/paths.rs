//! One path, between its spelling in Windows and in WSL.

use std::path::Path;

use crate::Error;
use crate::rpc::protocol::{DRIVE_VARIABLE, PATHS_VARIABLE};

/// Where WSL mounts the drives unless it is told otherwise.
const USUAL_DRIVES: &str = "/mnt";
/// The servers whose shares are the distributions. Results have the first.
const SERVERS: [&str; 2] = ["wsl.localhost", "wsl$"];
/// WSL shows Windows a character that no name may have there as the one that is so much higher.
const PRIVATE_USE: u32 = 0xf000;

/// How a Windows client sees this distribution's files.
#[derive(Clone, Debug)]
pub struct WindowsPaths {
    /// The folder that has one for each drive, without a final slash.
    drives: String,
    distribution: Option<String>,
}

impl WindowsPaths {
    /// `None` unless the client has asked for them.
    pub fn of_environment() -> Option<Self> {
        let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
        variable(PATHS_VARIABLE).filter(|it| it == "windows")?;
        Some(Self::new(variable(DRIVE_VARIABLE).as_deref(), variable("WSL_DISTRO_NAME")))
    }

    /// `drive` is where one of the drives is mounted.
    pub(super) fn new(drive: Option<&str>, distribution: Option<String>) -> Self {
        let drives = drive.filter(|it| it.starts_with('/')).and_then(|it| Path::new(it).parent());
        let drives = drives.and_then(Path::to_str).unwrap_or(USUAL_DRIVES);
        Self { drives: drives.trim_end_matches('/').into(), distribution }
    }

    /// Either slash separates names, and a Linux path stays as it is.
    pub fn to_linux(&self, given: &str) -> Result<String, Error> {
        let slashed = given.replace('\\', "/");
        let device = slashed.strip_prefix("//?/").or(slashed.strip_prefix("//./"));
        let share = match device {
            Some(rest) => {
                rest.split_once('/').filter(|it| it.0.eq_ignore_ascii_case("UNC")).map(|it| it.1)
            }
            None => slashed.strip_prefix("//"),
        };
        let path = match (share, on_drive(device.unwrap_or(&slashed))) {
            (Some(share), _) => self.in_distribution(share),
            (_, Some((letter, rest))) => Some(format!("{}/{letter}{rest}", self.drives)),
            _ => device.is_none().then(|| slashed.clone()),
        };
        let path = path.ok_or_else(|| {
            let own = self.distribution.as_deref().unwrap_or("in use");
            Error::invalid(format!(
                "{given:?} is neither on a drive nor in the WSL distribution {own}; \
                 give its path in Linux, or start the server with `wsl.exe -d NAME`"
            ))
        })?;
        Ok(path.chars().map(from_private_use).collect())
    }

    /// `share` is `SERVER/DISTRIBUTION/PATH`.
    fn in_distribution(&self, share: &str) -> Option<String> {
        let (server, rest) = share.split_once('/')?;
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_own = SERVERS.iter().any(|it| it.eq_ignore_ascii_case(server))
            && self.distribution.as_ref()?.eq_ignore_ascii_case(name);
        is_own.then(|| format!("/{path}"))
    }

    /// A relative path keeps its slashes, which Windows takes too. No name can become a separator or
    /// a drive.
    pub fn to_windows(&self, path: &str) -> String {
        let spelled = |path: &str| String::from_iter(path.chars().map(to_private_use));
        let in_drives = path.strip_prefix(&self.drives).and_then(|it| it.strip_prefix('/'));
        let drive = in_drives.map(|it| it.split_once('/').unwrap_or((it, "")));
        let drive = drive.filter(|(name, _)| matches!(name.as_bytes(), [b'a'..=b'z']));
        let (start, rest) = match (drive, &self.distribution, path.strip_prefix('/')) {
            (Some((letter, rest)), ..) => (format!("{}:", letter.to_ascii_uppercase()), rest),
            (_, Some(name), Some(rest)) => (format!(r"\\{}\{name}", SERVERS[0]), rest),
            _ => return spelled(path),
        };
        format!(r"{start}\{}", spelled(rest).replace('/', r"\"))
    }
}

/// The drive's letter in lower case, and the rest with its first slash.
fn on_drive(path: &str) -> Option<(char, &str)> {
    match path.as_bytes() {
        [letter, b':'] | [letter, b':', b'/', ..] if letter.is_ascii_alphabetic() => {
            Some((letter.to_ascii_lowercase().into(), &path[2..]))
        }
        _ => None,
    }
}

fn is_forbidden(character: char) -> bool {
    matches!(character, '\x01'..='\x1f' | '"' | '*' | ':' | '<' | '>' | '?' | '\\' | '|')
}

fn to_private_use(character: char) -> char {
    let higher = char::from_u32(PRIVATE_USE + u32::from(character));
    higher.filter(|_| is_forbidden(character)).unwrap_or(character)
}

fn from_private_use(character: char) -> char {
    let lower = u32::from(character).checked_sub(PRIVATE_USE).and_then(char::from_u32);
    lower.filter(|&it| is_forbidden(it)).unwrap_or(character)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ubuntu(drive: &str) -> WindowsPaths {
        WindowsPaths::new(Some(drive), Some("Ubuntu".into()))
    }

    #[test]
    fn every_spelling_of_windows_leads_to_its_file() {
        for (given, linux) in [
            (r"C:\Users\A B\$(x) 'é'", "/mnt/c/Users/A B/$(x) 'é'"),
            ("d:/src", "/mnt/d/src"),
            ("C:", "/mnt/c"),
            (r"\\?\C:\long", "/mnt/c/long"),
            (r"\\.\C:\long", "/mnt/c/long"),
            (r"\\wsl$\Ubuntu\home\me", "/home/me"),
            (r"\\WSL.localhost\ubuntu", "/"),
            ("//wsl.localhost/Ubuntu/srv", "/srv"),
            (r"\\?\UNC\wsl.localhost\Ubuntu\srv", "/srv"),
            (r"src\*.rs", "src/*.rs"),
            (r"\tmp\x", "/tmp/x"),
            ("/tmp/a:b", "/tmp/a:b"),
            ("a\u{f03a}\u{f05c}b\u{f02f}", "a:\\b\u{f02f}"),
        ] {
            assert_eq!(ubuntu("/mnt/c/").to_linux(given).unwrap(), linux, "{given}");
        }
    }

    #[test]
    fn path_that_linux_does_not_have_is_refused() {
        for given in
            [r"\\wsl$\Debian\home", r"\\server\Ubuntu\a", r"\\?\Volume{1}\a", r"\\.\pipe\a", r"\\"]
        {
            let error = ubuntu("/mnt/c").to_linux(given).unwrap_err();
            assert!(error.message.contains("neither on a drive nor in the WSL"), "{error}");
        }
    }

    #[test]
    fn results_are_spelled_for_windows() {
        for (linux, windows) in [
            ("/mnt/c/Users/A B", r"C:\Users\A B"),
            ("/mnt/d", r"D:\"),
            ("/mnt/wsl/a", r"\\wsl.localhost\Ubuntu\mnt\wsl\a"),
            ("/mntc/a", r"\\wsl.localhost\Ubuntu\mntc\a"),
            ("src/a.rs", "src/a.rs"),
            (r"C:\..\a", "C\u{f03a}\u{f05c}..\u{f05c}a"),
        ] {
            assert_eq!(ubuntu("/mnt/c").to_windows(linux), windows);
        }
    }

    #[test]
    fn drives_are_where_wsl_has_mounted_them() {
        for (drive, linux) in [("/c/", "/d/a"), ("/win/c", "/win/d/a"), (r"C:\", "/mnt/d/a")] {
            assert_eq!(ubuntu(drive).to_linux(r"D:\a").unwrap(), linux);
            assert_eq!(ubuntu(drive).to_windows(linux), r"D:\a");
        }
    }

    proptest! {
        #[test]
        fn result_leads_back_to_its_file(path in r#"(/mnt/c/|/)?[a-cC:\\?$ "\n.é]{1,4}(/[a:\\*]{2,3}){0,2}"#) {
            let paths = ubuntu("/mnt/c");
            prop_assert_eq!(paths.to_linux(&paths.to_windows(&path)).unwrap(), path);
        }
    }
}
