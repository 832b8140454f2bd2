//! Judges a call by the session's policy and the user's `[[rules]]`.

use stockade_policy::{ApprovalPolicy, CommandRule, Verdict};

use super::{Need, ToolCall};
use crate::session::approval::script::{Script, Word, base_name};

const POLICY_IS_ON: &str = "the approval policy is on";

/// What is to be done about a call, and why.
#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    Run,
    Ask(String),
    Refuse(String),
}

/// The strictest rule that matches decides.
pub fn judge(call: &ToolCall<'_>, policy: ApprovalPolicy, rules: &[CommandRule]) -> Ruling {
    let of = |verdict| rules.iter().filter(move |rule| rule.decision == verdict);
    let strict = || of(Verdict::Deny).chain(of(Verdict::Ask));
    let asks = policy == ApprovalPolicy::On && call.need == Need::Acts;
    let is_parsed = strict().next().is_some() || (asks && !rules.is_empty());
    let script = is_parsed.then(|| call.script()).flatten();

    if let Some(script) = &script
        && let Some(rule) = strict().find(|rule| script.launched(&|it| reaches(rule, it, false)))
    {
        let prefix = rule.command.join(" ");
        return match rule.decision {
            Verdict::Deny => Ruling::Refuse(format!("a rule denies `{prefix}`")),
            _ => Ruling::Ask(format!("a rule asks about `{prefix}`")),
        };
    }
    let is_allowed = || {
        script.as_ref().is_some_and(|script| {
            script.is_plain
                && script.commands.iter().all(|it| of(Verdict::Allow).any(|rule| starts(rule, it)))
                && !strict().any(|rule| script.launched(&|it| reaches(rule, it, true)))
        })
    };
    if call.need == Need::Widens {
        Ruling::Ask("it widens the sandbox".into())
    } else if script.as_ref().is_some_and(Script::has_unread_part) {
        Ruling::Ask("it is too complex to check against the rules".into())
    } else if asks && !is_allowed() {
        let is_changed = call.fields.iter().any(|(name, _)| name.starts_with("shell_"));
        Ruling::Ask(match is_changed && of(Verdict::Allow).next().is_some() {
            true => format!("{POLICY_IS_ON}, and no rule covers a call that its shell has changed"),
            false => POLICY_IS_ON.into(),
        })
    } else {
        Ruling::Run
    }
}

/// A pending request's reason, for a session whose policy may have changed since.
pub fn reason_under(policy: ApprovalPolicy, reason: &str) -> String {
    match policy {
        ApprovalPolicy::On => reason.into(),
        _ => {
            reason.replace(POLICY_IS_ON, &format!("it was made before the policy became {policy}"))
        }
    }
}

/// An allowing rule matches word for word: `./cargo` is not `cargo`.
fn starts(rule: &CommandRule, words: &[Word]) -> bool {
    words.len() >= rule.command.len()
        && rule.command.iter().zip(words).all(|(wanted, word)| word.as_ref() == Some(wanted))
}

/// A stricter rule matches its program at any path, and looks past options and their values, as in
/// `git -C x push`. `unknown` is the answer on meeting a word that could expand to anything.
fn reaches(rule: &CommandRule, words: &[Word], unknown: bool) -> bool {
    let mut wanted = rule.command.iter().peekable();
    let mut follows_option = false;
    for (at, word) in words.iter().enumerate() {
        let Some(next) = wanted.peek() else { break };
        let Some(word) = word else { return unknown };
        let is_option = at > 0 && word.starts_with('-');
        if word == *next || (at == 0 && base_name(word) == base_name(next)) {
            wanted.next();
        } else if !is_option && !follows_option {
            return false;
        }
        follows_option = is_option;
    }
    wanted.peek().is_none()
}
