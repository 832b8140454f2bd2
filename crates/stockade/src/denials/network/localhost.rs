//! Seatbelt's refusal of a server, or of a connection to one, which only a command's words show.

use stockade_policy::{Denial, Evidence, Operation, Platform, Policy};

const REFUSALS: &[&str] = &["operation not permitted", "eperm"];

/// A refusal is about a socket if one of these is on its line, or just above it as in a traceback.
#[rustfmt::skip]
const SOCKET_WORDS: &[&str] = &[
    "bind(", "bind:", "bind on address", "listen eperm", "listen(", "listen tcp", "listen udp", "tcp socket",
    "java.net.socketexception", "socketexception (13)", "127.0.0.1", "0.0.0.0", "[::1]", "::1:", "localhost",
];
const LINES_ABOVE: usize = 2;

pub fn denial(policy: &Policy, errors: &str) -> Option<Denial> {
    if policy.platform != Platform::Macos || policy.direct_network || policy.localhost {
        return None;
    }
    let errors = errors.to_ascii_lowercase();
    let lines = Vec::from_iter(errors.lines());
    let has = |line: &str, words: &[&str]| words.iter().any(|word| line.contains(word));
    let mut refusals = (0..lines.len()).filter(|&at| has(lines[at], REFUSALS));
    refusals.find(|&at| {
        // A file's error names its path, and the lines above it say nothing.
        let from = if lines[at].contains('/') { at } else { at.saturating_sub(LINES_ABOVE) };
        lines[from..=at].iter().any(|line| has(line, SOCKET_WORDS))
    })?;
    let rule = "on macOS, a command's servers can't be told from the host's";
    let grant = Some(vec!["--allow-localhost".into()]);
    let mut denial = Denial::observed(Operation::Connect, "localhost", rule, grant);
    denial.evidence = Evidence::Output;
    Some(denial)
}
