//! `stockade audit`.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::{Value, json};
use stockade::{AuditEntry, Error, ErrorCode, printable};

use crate::arguments::Audit;
use crate::print;

/// Of each list in an entry. `--json` has more.
const SHOWN: usize = 10;
/// The arguments that say most about a call. They come first, without their names.
const SUBJECTS: [&str; 5] = ["script", "argv", "args", "pattern", "path"];

pub fn audit(arguments: Audit, json: bool) -> Result<u8, Error> {
    let mut entries = arguments.workspace.sandbox().audit(arguments.session.as_deref())?.peekable();
    if !json && entries.peek().is_none() {
        print::line("The audit trail of this workspace is empty.");
    }
    let (mut out, mut written) = (BufWriter::new(io::stdout().lock()), Ok(()));
    while let Some(entry) = entries.next().filter(|_| written.is_ok()).transpose()? {
        let lines = if json { vec![entry.to_json()] } else { lines(&entry) };
        written = lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)));
    }
    match written.and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorCode::Io, format!("cannot write to stdout: {cause}")))
        }
        _ => Ok(0),
    }
}

fn lines(entry: &AuditEntry) -> Vec<String> {
    let mut arguments = entry.arguments.clone().unwrap_or_default();
    let subjects = Vec::from_iter(SUBJECTS.iter().filter_map(|name| arguments.remove(*name)));
    // What Stockade says comes before what the caller has written, which can't pass for it then.
    let parts = [
        entry.decision.map(text),
        entry.answer.as_ref().map(|answer| format!("({answer})")),
        entry.approval.map(text),
        entry.by.map(|by| format!("by {}", text(by))),
        entry.tool.clone(),
        entry.status.map(text),
        entry.exit_code.map(text),
        entry.limit.map(|limit| format!("({})", text(limit))),
        entry.duration_ms.map(|time| format!("in {time} ms")),
        entry.error.map(|code| format!("failed: {}", text(code))),
        entry.scope.map(|scope| format!("({})", text(scope))),
        entry.reason.as_ref().map(|reason| format!("({reason})")),
        entry.grant.as_ref().map(text),
    ];
    let named = arguments.iter().map(|(name, value)| format!("{name}={value}"));
    let words = parts.into_iter().flatten().chain(named).chain(subjects.iter().map(text));
    let (time, event) = (utc(entry.time_ms), text(entry.event));
    let session = entry.session.as_deref().unwrap_or("-");
    let line = format!("{time}  {session:16}  {event:8} {}", Vec::from_iter(words).join(" "));
    let lists = [
        Vec::from_iter(entry.denials.iter().map(|denial| format!("denied {denial}"))),
        Vec::from_iter(entry.hosts.iter().map(|it| format!("reached {}:{}", it.host, it.port))),
        Vec::from_iter(entry.hosts.iter().flat_map(|to| {
            to.requests
                .iter()
                .map(|it| format!("sent {} {}:{}{}", it.method, to.host, to.port, it.path))
        })),
        Vec::from_iter(entry.changes.iter().map(|it| format!("{} {}", text(it.kind), it.path))),
    ];
    let more: usize =
        lists.iter().map(|list| list.len().saturating_sub(SHOWN)).chain(entry.omitted).sum();
    let details = lists.into_iter().flat_map(|list| list.into_iter().take(SHOWN));
    let details = details.chain((more > 0).then(|| format!("and {more} more")));
    [line.trim_end().into()].into_iter().chain(details.map(|it| format!("    {it}"))).collect()
}

/// As in JSON, without its quotes and brackets.
fn text(value: impl Serialize) -> String {
    match json!(value) {
        Value::String(text) => text,
        Value::Array(words) => {
            stockade::front_end::shell_words(words.iter().flat_map(Value::as_str))
        }
        other => other.to_string(),
    }
}

/// Such as `2026-03-01T09:30:00Z`.
fn utc(milliseconds: u64) -> String {
    let (days, seconds) = (milliseconds / 86_400_000, milliseconds / 1000 % 86_400);
    // Counted in cycles of 400 years from March of the year 0, a leap day is its year's last.
    let (cycle, day) = ((days + 719_468) / 146_097, (days + 719_468) % 146_097);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let (year, day) = (cycle * 400 + year + month / 10, day - (153 * month + 2) / 5 + 1);
    let (month, hour, minute) = ((month + 2) % 12 + 1, seconds / 3600, seconds / 60 % 60);
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{:02}Z", seconds % 60)
}

#[test]
fn time_is_given_in_utc() {
    assert_eq!(utc(0), "1970-01-01T00:00:00Z");
    assert_eq!(utc(1_709_251_199_999), "2024-02-29T23:59:59Z");
    assert_eq!(utc(1_798_761_600_000), "2027-01-01T00:00:00Z");
}
