//! Puts a link between the tests and the server.
//!
//! `STOCKADE_TEST_TRANSPORT` is `ssh`, or the words of a command such as `podman exec -i NAME` whose
//! far side sees the tests' temporary folder.

use std::ffi::OsStr;
use std::process::Command;

use crate::fixture::Project;

pub fn over_transport(project: &Project, server: Command) -> Command {
    let Ok(transport) = std::env::var("STOCKADE_TEST_TRANSPORT") else { return server };
    let quote = |word: &OsStr| format!("'{}'", word.to_str().unwrap().replace('\'', r"'\''"));
    let variables =
        server.get_envs().filter_map(|(name, value)| Some(quote(name) + "=" + &quote(value?)));
    let argv = [server.get_program()].into_iter().chain(server.get_args()).map(quote);
    let words = variables.chain(argv).collect::<Vec<_>>().join(" ");
    let line = format!("cd {} && exec env -i {words}", quote(project.ws.as_ref()));
    if transport == "ssh" {
        return crate::sshd::ssh(project, &line);
    }
    let mut command = Command::new("env");
    command.args(transport.split_whitespace()).args(["sh", "-c", &line]);
    command
}
