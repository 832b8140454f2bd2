//! Targets for `fuzz/run`. Each panics if a parser breaks a promise. None runs what it reads.

use serde_json::json;

use crate::denials::network::{port_after, unresolved};
use crate::denials::{error_lines::error_lines, output::is_written};
use crate::patch::{self, Role};
use crate::rpc::client::message::{Message, decode};
use crate::rpc::protocol::framing;
use crate::rpc::protocol::params::{self, AuthorizeParams, ExecParams, OpenParams, WriteParams};
use crate::session::approval::script::Script;

pub use crate::audit::fuzz::audit_text;
pub use crate::control::fuzz::console_text;
pub use crate::gateway::fuzz::trust_store;
pub use crate::hook::fuzz::hook;
pub use crate::session::tools::files::fuzz::archive;
pub use crate::shell::fuzz::shell_state;

/// Lines for a server, of which a bad one costs only itself, and a line for a client, of which
/// nothing reaches a terminal raw.
pub fn protocol(input: &[u8]) {
    let lines = [input, b"\n[1]\n"].concat();
    let (lines, mut last) = (&mut &lines[..], None);
    while let Some(message) = framing::read(lines).expect("memory can be read") {
        last = message.ok();
        let Some(given) = last.as_ref().and_then(|message| message.get("params")) else { continue };
        drop(params::parse::<AuthorizeParams>(given.clone()));
        drop(params::parse::<ExecParams>(given.clone()));
        drop(params::parse::<OpenParams>(given.clone()));
        if let Ok(write) = params::parse::<WriteParams>(given.clone()) {
            drop(params::decode(write.content, write.encoding));
        }
    }
    assert_eq!(last, Some(json!([1])));
    let shown = match decode(input) {
        Err(reason) => reason,
        Ok(Message::Response { outcome: Err(error), .. }) => error.message,
        Ok(_) => String::new(),
    };
    assert!(!shown.contains(char::is_control), "{shown:?}");
}

/// A command's error text names no path or host that isn't in it.
pub fn denials(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for error_line in error_lines(&text) {
        for path in error_line.paths {
            assert!(!path.is_empty() && !path.contains('\0') && error_line.line.contains(path));
            is_written(&text, path);
        }
    }
    for (name, _) in unresolved(&text) {
        assert_ne!(port_after(&text, &name), Some(0));
        assert_eq!(name.to_string().parse(), Ok(name));
    }
}

/// A script that an approval rule is asked about is never plain if its parse gave up.
pub fn shell(input: &[u8]) {
    let script = Script::parse(input);
    assert!(!(script.is_plain && script.is_incomplete));
    script.launched(&|_| false);
}

/// A file, a NUL and a patch. Hunks that apply add and remove no more lines than they say.
pub fn patch(input: &[u8]) {
    let (content, text) = input.split_at(memchr::memchr(0, input).unwrap_or(0));
    let count = |bytes: &[u8]| {
        let text = bytes.strip_prefix(patch::BYTE_ORDER_MARK).unwrap_or(bytes);
        text.split_inclusive(|&byte| byte == b'\n').count()
    };
    for change in patch::parse(text.strip_prefix(&[0]).unwrap_or(text)).unwrap_or_default() {
        let Ok(result) = patch::apply(&change, content) else { continue };
        let lines = Vec::from_iter(change.hunks.iter().flat_map(|hunk| &hunk.lines));
        let having = |role| lines.iter().filter(|line| line.role == role).count();
        // A line with no end may be empty, or only a byte order mark, and then it can't be counted.
        if lines.iter().all(|line| line.has_end) && !content.ends_with(patch::BYTE_ORDER_MARK) {
            assert_eq!(
                count(&result) + having(Role::Removed),
                count(content) + having(Role::Added)
            );
        }
    }
}
