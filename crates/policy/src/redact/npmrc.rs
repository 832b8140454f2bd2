//! Copies a project's `.npmrc` or `.yarnrc.yml` without its secrets.
//!
//! A login is left out, and gets no placeholder: a registry refuses a wrong token where it needs none.

use super::{PLACEHOLDER, Redacted, is_plain_text, is_plain_url};
use crate::builtin::credentials::{is_credential_name, is_switch, without_userinfo};

/// Under a key that ends in one of these, in any case and with any dashes, a word is harmless.
#[rustfmt::skip]
const WORD_KEYS: &[&str] = &[
    "access", "behavior", "cache", "cafile", "dir", "folder", "level", "linker", "method", "mode", "omit", "options",
    "path", "pattern", "prefix", "shell", "spec", "strategy", "tag", "version",
];

fn is_harmless(key: &str, value: &str) -> bool {
    let key = key.trim_end_matches("[]").to_ascii_lowercase();
    let is_version = value.len() < 12
        && value.bytes().all(|it| b"0123456789.^~*<>= ".contains(&it))
        && !is_credential_name(&key);
    let is_reference =
        value.strip_prefix("${").and_then(|it| it.strip_suffix('}')).is_some_and(|it| {
            it.trim_end_matches(['-', ':', '?'])
                .bytes()
                .all(|it| it.is_ascii_uppercase() || it == b'_')
        });
    let is_word =
        WORD_KEYS.iter().any(|it| key.ends_with(it)) && is_plain_text(&value.replace('=', " "));
    is_switch(value)
        || is_reference
        || is_version
        || (is_word || is_plain_url(value)) && !is_credential_name(&key)
}

pub(super) fn redact(text: &str, separator: char) -> Redacted {
    let mut copy = Redacted::default();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = text.lines().peekable();
    while let Some(whole) = lines.next() {
        let starts_comment = |&(at, _): &(usize, _)| at == 0 || whole[..at].ends_with([' ', '\t']);
        let comment = whole.match_indices(['#', ';']).find(starts_comment);
        let (line, comment) = whole.split_at(comment.map_or(whole.len(), |it| it.0));
        copy.lacks_any |= !is_plain_text(comment);
        let line = line.trim_end();
        let end = match separator {
            ':' => line.find(": ").map(|at| at + 2).or(line.ends_with(':').then_some(line.len())),
            _ => line.find(separator).map(|at| at + 1),
        };
        let Some((start, written)) = end.map(|end| line.split_at(end)) else {
            let is_item =
                separator == ':' && line.trim_start().starts_with("- ") && is_plain_text(line);
            copy.text.extend(is_item.then(|| format!("{line}\n")));
            copy.lacks_any |= !is_item && !line.is_empty();
            continue;
        };
        let key = start.trim_matches([' ', '\t', '-', '"', '\'', separator]);
        let (start_without_login, without_login) =
            (without_userinfo(start), without_userinfo(written));
        let value = without_login.trim().trim_matches(['"', '\'']);
        copy.lacks_any |= without_login != written || start_without_login != start;
        if is_harmless(key, value) && !(value.is_empty() && is_credential_name(key)) {
            copy.text += &format!("{start_without_login}{without_login}\n");
            continue;
        }
        copy.lacks_any = true;
        copy.text.extend(
            (!is_credential_name(key)).then(|| format!("{start_without_login}{PLACEHOLDER}\n")),
        );
        let depth = whole.len() - whole.trim_start_matches([' ', '\t', '-']).len();
        while lines.next_if(|next| separator == ':' && indent(next) > depth).is_some() {}
    }
    copy
}
