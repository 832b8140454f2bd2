//! What a command's error text adds to the denials that the gateway saw.
//!
//! A look-up that no connection follows doesn't show its port, a missing key agent is no refusal at
//! all, and some back ends see nothing of a command's network until a host is granted.

mod localhost;

use stockade_policy::network::{Endpoint, Host as Name, LOOK_UP_NOTE};
use stockade_policy::{Denial, Evidence, Host, Operation, Policy};

use super::{MAX_DENIALS, Run, record};

/// What comes right before a name that couldn't be looked up, and the port if the program tells it.
const UNRESOLVED: &[(&str, Option<u16>)] = &[
    ("Could not resolve host: ", None),        // curl, git and cargo.
    ("Could not resolve hostname ", Some(22)), // ssh.
    ("getaddrinfo EAI_AGAIN ", None),
    ("getaddrinfo ENOTFOUND ", None),
    ("Failed to resolve '", None), // Python's urllib3.
    ("UnknownHostException: ", None),
    ("dial tcp: lookup ", None),
    ("Temporary failure resolving '", None), // apt.
];

const NEEDS_SSH_AGENT: &[&str] = &[
    "Permission denied (publickey",
    "Host key verification failed",
    "Could not open a connection to your authentication agent",
    "Couldn't get agent socket",
    "Couldn't load public key",
];

const NEEDS_GPG_AGENT: &[&str] = &["gpg failed to sign", "No secret key", "no default secret key"];

pub fn add_from_stderr(
    host: &dyn Host,
    policy: &Policy,
    Run { script, features, .. }: &Run<'_>,
    stderr: &str,
    denials: &mut Vec<Denial>,
) {
    let refusal = |host: &Name, port, evidence| {
        let target = Endpoint { host: host.clone(), port };
        policy.decide_connect(&target).denial(Operation::Connect, target.to_string(), evidence)
    };
    let port_of = |name: &Name| {
        let told = || unresolved(stderr).find(|(other, _)| other == name)?.1;
        port_after(script, name).or(port_after(stderr, name)).or_else(told)
    };
    for denial in std::mem::take(denials) {
        let name = denial.target.parse().ok().filter(|_| denial.rule.ends_with(LOOK_UP_NOTE));
        let better = name.and_then(|name| refusal(&name, port_of(&name)?, Evidence::Observed));
        record(denials, better.unwrap_or(denial));
    }
    if !features.routes_to_proxy && policy.network.grants().is_empty() {
        // pip names the path that it wanted, and not the host.
        let index = stderr.contains("')': /simple/").then(|| "pypi.org".parse().ok()).flatten();
        for name in unresolved(stderr).map(|(name, _)| name).take(MAX_DENIALS).chain(index) {
            let is_plain =
                || [script, stderr].iter().any(|it| it.contains(&format!("http://{name}")));
            let port = port_of(&name).unwrap_or(if is_plain() { 80 } else { 443 });
            if let Some(denial) = refusal(&name, port, Evidence::Output) {
                record(denials, denial);
            }
        }
    }
    denials.extend(localhost::denial(policy, stderr));
    let says = |phrases: &[&str]| phrases.iter().any(|p| stderr.contains(p) && !script.contains(p));
    // A server's key or login can also be refused for reasons that no agent would change.
    let has_ssh_agent = host.variable("SSH_AUTH_SOCK").is_some();
    for (agent, is_missing) in [
        ("ssh-agent", !policy.ssh_agent && has_ssh_agent && says(NEEDS_SSH_AGENT)),
        ("gpg-agent", !policy.gpg_agent && says(NEEDS_GPG_AGENT)),
    ] {
        if is_missing {
            let (rule, grant) = ("your keys and agents are hidden", vec![format!("--{agent}")]);
            let mut denial = Denial::observed(Operation::Connect, agent, rule, Some(grant));
            denial.evidence = Evidence::Output;
            record(denials, denial);
        }
    }
}

pub fn unresolved(stderr: &str) -> impl Iterator<Item = (Name, Option<u16>)> {
    UNRESOLVED.iter().flat_map(move |&(lead, port)| {
        stderr.split(lead).skip(1).filter_map(move |rest| {
            let mut words = rest.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
            Some((words.next()?.parse().ok()?, port))
        })
    })
}

/// The port in the first `name:port` of a text.
pub fn port_after(text: &str, name: &Name) -> Option<u16> {
    let lead = format!("{name}:");
    text.match_indices(&lead).find_map(|(at, _)| {
        let is_whole = !text[..at].ends_with(|c: char| c.is_alphanumeric() || "-.".contains(c));
        let digits = text[at + lead.len()..].split(|c: char| !c.is_alphanumeric()).next()?;
        digits.parse().ok().filter(|&port| is_whole && port != 0)
    })
}
