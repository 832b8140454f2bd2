//! Writes to the user. A reader that has gone away is no reason to fail.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::sync::Mutex;

use serde::Serialize;
use stockade::{Error, ErrorCode, printable};

/// The exit status when Stockade itself fails or refuses.
const REFUSED: u8 = 125;

static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Says why Stockade has failed or refused, and gives the exit status.
pub fn refusal(error: &Error, is_json: bool) -> u8 {
    note(&error.message);
    if is_json {
        json(&serde_json::json!({ "error": error }));
    }
    REFUSED
}

/// One line on stdout, safe for a terminal.
pub fn line(text: &str) {
    let _ = writeln!(io::stdout(), "{}", printable(text));
}

/// One line on stderr, safe for a terminal.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(format!("stockade: {}\n", printable(text)).as_bytes());
}

/// Lines on stderr, set off from the notes around them.
pub fn block(lines: impl Iterator<Item = impl AsRef<str>>) {
    let lines = String::from_iter(lines.map(|it| format!("    {}\n", printable(it.as_ref()))));
    let _ = writeln!(io::stderr(), "\n{lines}");
}

/// A note, unless it has been said already: a report repeats the warnings given during its run.
pub fn warning(text: &str) {
    if SAID.lock().is_ok_and(|mut said| said.insert(text.into())) {
        note(text);
    }
}

/// For a new reader, who has had none of them.
#[cfg(target_os = "linux")]
pub fn forget_warnings() {
    drop(SAID.lock().map(|mut said| said.clear()));
}

/// Asks on stderr, and tells whether the line that is typed says yes.
pub fn confirm(question: &str) -> bool {
    let _ = write!(io::stderr(), "stockade: {} [y/N] ", printable(question));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    ["y", "yes"].contains(&&*answer.trim().to_ascii_lowercase())
}

/// Such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// A file's whole content on stdout. Half of one must not pass for success.
pub fn whole(content: &[u8]) -> Result<(), Error> {
    match io::stdout().write_all(content).and_then(|()| io::stdout().flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorCode::Io, format!("cannot write to stdout: {cause}")))
        }
        _ => Ok(()),
    }
}

/// A subcommand's result on stdout, as JSON or else by `as_text`.
pub fn result(is_json: bool, value: &impl Serialize, as_text: impl FnOnce()) {
    if is_json { json(value) } else { as_text() }
}

/// A result that is a list. As text it is each item by `as_text`, or the line `none`.
pub fn list<T: Serialize>(is_json: bool, items: &[T], none: &str, as_text: impl FnMut(&T)) {
    let rows = || if items.is_empty() { line(none) } else { items.iter().for_each(as_text) };
    result(is_json, &items, rows);
}

/// One line of JSON on stdout.
pub fn json(value: &impl Serialize) {
    let mut out = BufWriter::new(io::stdout().lock());
    let _ = serde_json::to_writer(&mut out, value);
    let _ = writeln!(out);
}
