//! The transport to a server on this machine, which on Windows runs in WSL.

use std::env::var_os;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::rpc::protocol::{DRIVE_VARIABLE, PATHS_VARIABLE};

/// `stockade serve`, behind `wsl.exe` on Windows. `$STOCKADE_BINARY` names another binary.
pub fn local_transport() -> Command {
    let binary = var_os("STOCKADE_BINARY").filter(|it| !it.is_empty());
    let mut words = local_words(cfg!(windows), binary).into_iter();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    // Ctrl-C is the caller's to handle.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
    }
    command
}

fn local_words(is_windows: bool, binary: Option<OsString>) -> Vec<OsString> {
    let lead: &[&str] = match (is_windows, &binary) {
        (false, _) => &[],
        (true, None) => &["wsl.exe"],
        // Otherwise a shell would read the path.
        (true, Some(_)) => &["wsl.exe", "--exec"],
    };
    let server = [binary.unwrap_or("stockade".into()), "serve".into()];
    lead.iter().map(Into::into).chain(server).collect()
}

/// If `command` is `wsl.exe`, has the server behind it take and give Windows' paths.
pub fn ask_for_windows_paths(command: &mut Command) {
    let name = Path::new(command.get_program()).file_stem();
    if !name.is_some_and(|name| name.eq_ignore_ascii_case("wsl")) {
        return;
    }
    let own = command.get_envs().find(|(name, _)| *name == "WSLENV");
    let own = own.map_or_else(|| var_os("WSLENV"), |(_, value)| value.map(Into::into));
    // Only what this lists reaches Linux, and `/p` makes a Linux path of a value.
    let mut shared = OsString::from(format!("{PATHS_VARIABLE}:{DRIVE_VARIABLE}/p"));
    shared.extend(own.iter().flat_map(|own| [":".as_ref(), own.as_os_str()]));
    command.env("WSLENV", shared).env(PATHS_VARIABLE, "windows").env(DRIVE_VARIABLE, r"C:\");
    // Its own errors would be in UTF-16.
    command.env("WSL_UTF8", "1");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_gets_its_server_through_wsl_with_no_shell_reading_a_path() {
        assert_eq!(local_words(true, None), ["wsl.exe", "stockade", "serve"]);
        assert_eq!(
            local_words(true, Some("/a $b".into())),
            ["wsl.exe", "--exec", "/a $b", "serve"]
        );
        assert_eq!(local_words(false, None), ["stockade", "serve"]);
    }
}
