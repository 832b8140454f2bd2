//! Joins all that is known of a command's refusals into the list for its report.

use std::path::Path;

use stockade_policy::files::Access;
use stockade_policy::{Denial, Host, Operation, Policy, within};

use super::error_lines::without_escapes;
use super::relevance::{self, Relevance};
use super::{Run, Success, links, network, output, record, variables, words};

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
        let name = Path::new(&denial.target).file_name().unwrap_or_default();
        let is_argument = || words(run.script).any(|word| Path::new(word).ends_with(name));
        sources.is_traced
            || told.iter().any(|it| it.target == denial.target)
            || match relevance::of(policy, denial) {
                Relevance::Always => true,
                Relevance::OnFailure => has_failed || is_complained_of(denial, &both),
                Relevance::Routine => {
                    has_failed && is_argument() || is_complained_of(denial, &both)
                }
            }
    });
    let errors = if run.success == Success::Yes { &stderr } else { &both };
    network::add_from_stderr(host, policy, run, errors, &mut sources.connections);

    let mut denials = [sources.certain, sources.connections, sources.observed, told].concat();
    if run.success != Success::Yes {
        let linked = links::denials(host, policy, run, &both, &denials);
        // One grant for a linked package spares a round for each of its files.
        denials.retain(|it| {
            it.operation != Operation::Read || !linked.iter().any(|link| covers(link, it))
        });
        denials.extend(linked);
        let mentioned = variables::mentioned(sources.withheld, run, &both);
        denials.extend(mentioned.filter_map(|name| variables::denial(host, policy, name)));
    }
    if words(run.script).any(|word| word == "push") {
        denials.iter_mut().for_each(|denial| widen_for_push(host, policy, denial));
    }
    let writes: Vec<_> = denials.iter().filter(|it| it.operation == Operation::Write).collect();
    // A program complains in the same words whether it meant to read or to write.
    let is_a_write = |it: &Denial| {
        it.operation == Operation::Read
            && writes.iter().any(|write| write.target == it.target || covers(write, it))
    };
    let mut list = Vec::new();
    for denial in denials.iter().filter(|it| !is_a_write(it)) {
        record(&mut list, denial.clone());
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

/// A refused read that is complained of has been found in the output already.
fn is_complained_of(denial: &Denial, output: &str) -> bool {
    denial.operation == Operation::Write && output.contains(&denial.target)
}

/// Whether the grant of one denial opens the target of another. A hidden file needs its own.
fn covers(wider: &Denial, other: &Denial) -> bool {
    let granted = wider.grant.as_ref().and_then(|grant| grant.last());
    granted.is_some_and(|path| within(other.target.as_ref(), path.as_ref()))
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
