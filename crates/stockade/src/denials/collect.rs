//! Joins all that is known of a command's refusals into the list for its report.

use std::path::Path;

use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Host, Operation, Policy, within};

use super::error_lines::without_escapes;
use super::relevance::{self, Relevance};
use super::{
    Run, Success, links, network, on_host, output, privileges, record, repository, tidy, variables,
    words,
};

/// How much of each stream is searched, most of it from the end.
const SEARCHED_BYTES: usize = 256 * 1024;

/// What was seen of a command that has ended.
pub struct Sources<'a> {
    /// The guard's refusals, and the secrets whose copies were read.
    pub certain: Vec<Denial>,
    /// The gateway's.
    pub connections: Vec<Denial>,
    /// The broker's, harmless ones included.
    pub observed: Vec<Denial>,
    pub is_traced: bool,
    pub stdout: &'a str,
    pub stderr: &'a str,
    /// Whether those two may lack some of what it wrote.
    pub has_unread_output: bool,
    /// The folder that stood for `/` in the paths of its private home.
    pub prefix: Option<&'a Path>,
    /// The variables that it did not get.
    pub withheld: &'a [String],
}

pub fn collect(
    host: &dyn Host,
    policy: &Policy,
    run: &Run<'_>,
    mut sources: Sources<'_>,
) -> Vec<Denial> {
    let has_failed = run.success == Success::No;
    let [stdout, stderr] =
        [sources.stdout, sources.stderr].map(|text| searched(text, sources.prefix));
    let both = [&*stdout, &stderr].join("\n");
    let mut told = [&stderr, &stdout].map(|text| output::denials(host, policy, run, text)).concat();
    if has_failed && sources.has_unread_output && told.is_empty() {
        told.extend(output::arguments(host, policy, run));
    }
    sources.observed.retain(|denial| {
        let is_argument = || words(run.script).any(|word| names(policy, run, word, denial));
        sources.is_traced
            || told.iter().any(|it| it.target == denial.target)
            || match relevance::of(policy, denial) {
                Relevance::Always => true,
                Relevance::OnFailure => has_failed || is_complained_of(policy, denial, &both),
                Relevance::Routine => {
                    has_failed && is_argument() || is_complained_of(policy, denial, &both)
                }
            }
    });
    let errors = if run.success == Success::Yes { &stderr } else { &both };
    network::add_from_stderr(host, policy, run, errors, &mut sources.connections);
    let explained =
        [repository::denials(host, policy, run, errors), privileges::denials(policy, run, errors)];

    let Sources { certain, connections, observed, .. } = sources;
    let mut denials = [certain, connections, explained.concat(), observed, told].concat();
    if run.success != Success::Yes {
        let linked = links::denials(host, policy, run, &both, &denials);
        denials.extend(linked);
        let mentioned = variables::mentioned(sources.withheld, run, &both);
        denials.extend(mentioned.filter_map(|name| variables::denial(host, policy, name)));
    }
    if words(run.script).any(|word| word == "push") {
        denials.iter_mut().for_each(|denial| widen_for_push(host, policy, denial));
    }
    simplified(policy, &denials).into_iter().map(|it| policy.places.respell(it)).collect()
}

/// Gives a denial the widest grant in the list that answers it, and leaves out those that only
/// repeat a write's.
fn simplified(policy: &Policy, denials: &[Denial]) -> Vec<Denial> {
    let mut list = Vec::new();
    for denial in denials {
        let target = Path::new(&denial.target);
        let mut writes = denials.iter().filter(|it| it.operation == Operation::Write);
        let is_repeat = match (denial.operation, &denial.grant) {
            // A program complains in the same words whether it meant to read or to write.
            (Operation::Read, _) => {
                writes.any(|it| it.target == denial.target || covers(policy, it, denial))
            }
            // `mv` tries a folder as the new name, before a name in it.
            (Operation::Write, None) => writes
                .any(|it| it.grant.is_some() && Path::new(&it.target).parent() == Some(target)),
            _ => false,
        };
        if is_repeat {
            continue;
        }
        let wider = denials
            .iter()
            .filter(|it| it.operation == denial.operation && covers(policy, it, denial));
        let widest = wider.min_by_key(|it| granted(it).map(|path| path.as_os_str().len()));
        let mut denial = denial.clone();
        if let Some(widest) = widest {
            denial.grant.clone_from(&widest.grant);
        }
        record(&mut list, denial);
    }
    list
}

/// What can be told of a command that still runs, from the broker's and stderr's latest.
pub fn so_far(
    host: &dyn Host,
    policy: &Policy,
    run: &Run<'_>,
    observed: &[Denial],
    stderr: &str,
) -> Vec<Denial> {
    let mut told = output::denials(host, policy, run, &searched(stderr, None));
    told.retain(|it| !observed.iter().any(|seen| seen.target == it.target));
    let matters = |it: &&Denial| relevance::of(policy, it) != Relevance::Routine;
    observed.iter().filter(matters).cloned().chain(told).collect()
}

/// Output as it is searched: bounded, plain, and with the host's spelling of each path.
fn searched(text: &str, prefix: Option<&Path>) -> String {
    let boundary = |near: usize| (0..=near).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let head = boundary(text.len().min(SEARCHED_BYTES / 4));
    let tail = boundary(text.len().saturating_sub(SEARCHED_BYTES - head)).max(head);
    let text = without_escapes(&[&text[..head], &text[tail..]].concat());
    match prefix.and_then(Path::to_str) {
        Some(prefix) => text.replace(prefix, ""),
        None => text,
    }
}

/// Whether a word of the script is the denial's path, which it may start with a variable.
fn names(policy: &Policy, run: &Run<'_>, word: &str, denial: &Denial) -> bool {
    let target = Path::new(&denial.target);
    match word.split_once('/').filter(|(first, rest)| first.starts_with('$') && !rest.is_empty()) {
        Some((_, rest)) => target.ends_with(rest),
        None => tidy(&on_host(policy, word, run.cwd)) == target,
    }
}

/// A refused read that is complained of has been found in the output already.
fn is_complained_of(policy: &Policy, denial: &Denial, output: &str) -> bool {
    let shown = policy.places.placement.to_sandbox(Path::new(&denial.target));
    denial.operation == Operation::Write
        && (output.contains(&denial.target) || output.contains(&*shown.to_string_lossy()))
}

/// The file or folder that a denial's grant names.
fn granted(denial: &Denial) -> Option<&Path> {
    let [flag, path] = denial.grant.as_deref()? else { return None };
    ["--allow-read", "--allow-write"].contains(&&**flag).then(|| Path::new(path))
}

/// Whether the grant of one denial does what another's does. A hidden or protected file needs a
/// grant of its own.
fn covers(policy: &Policy, wider: &Denial, other: &Denial) -> bool {
    let is_closed = |path| {
        matches!(
            policy.files.effect_at(path),
            Some(Effect::Secret | Effect::Protected | Effect::Write)
        )
    };
    granted(wider)
        .zip(granted(other))
        .is_some_and(|(wide, path)| within(path, wide) && !is_closed(path))
        && wider.may_be_offered()
        && other.may_be_offered()
}

/// Git gives up on a remote that it can't read, before it tries the write that it came for.
fn widen_for_push(host: &dyn Host, policy: &Policy, denial: &mut Denial) {
    let Some([flag, folder]) = denial.grant.as_deref() else { return };
    let has = |name: &str| host.locate(&Path::new(folder).join(name)).kind.is_some();
    if flag == "--allow-read" && (has("objects") && has("HEAD") || has(".git/HEAD")) {
        let (_, decision) = policy.decide_file(host, Access::Write, folder.as_ref());
        if let Some(write) = decision.denial(Operation::Write, folder.clone(), denial.evidence) {
            *denial = write;
        }
    }
}
