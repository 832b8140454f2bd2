//! Finds private keys by their content.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use stockade_policy::secret_names::{Certainty, SecretName, is_source};

/// Several times the largest key, or a service account's file.
pub(crate) const MAX_BYTES: u64 = 32 << 10;

/// Stands for a name, for a file that is a secret by its content alone.
pub(crate) const BY_CONTENT: SecretName =
    SecretName { pattern: "", certainty: Certainty::IfPrivate, syntax: None };

/// What comes just before a key: in PEM, PGP, age, PuTTY, and as a kubeconfig's base64.
#[rustfmt::skip]
const STARTS: &[&str] = &[
    "PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "AGE-SECRET-KEY-", "Private-Lines:", "client-key-data:",
];

/// The start of each key in a file called `name`. In code, a first line alone is only text.
pub(crate) fn keys<'a>(name: &[u8], bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let shortest = if is_source(name) { 40 } else { 5 };
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let ends = STARTS.iter().flat_map(move |start| {
        let is_begun = move |at: &usize| {
            let before = &bytes[at.saturating_sub(32)..*at];
            !start.ends_with("-----") || memchr::memmem::find(before, b"-----BEGIN ").is_some()
        };
        memchr::memmem::find_iter(bytes, start).filter(is_begun).map(|at| at + start.len())
    });
    ends.filter_map(move |end| {
        let mut rest = &bytes[end..bytes.len().min(end + 400)];
        // White space, its escapes, PuTTY's count of lines, and PEM's headers.
        while let [b' ' | b'\t' | b'\r' | b'\n' | b'"', after @ ..]
        | [b'\\', b'n' | b'r', after @ ..]
        | [b'0'..=b'9', b'\r' | b'\n', after @ ..]
        | [b'0'..=b'9', b'0'..=b'9', b'\r' | b'\n', after @ ..] = rest
        {
            rest = after;
        }
        let has_header =
            [&b"Proc-Type: "[..], b"Version: ", b"Comment: "].iter().any(|it| rest.starts_with(it));
        let is_key = has_header || rest.iter().take_while(|it| is_base64(it)).count() >= shortest;
        let length = memchr::memmem::find(rest, b"-----").unwrap_or(rest.len());
        is_key.then(|| &rest[..length])
    })
}

pub(crate) fn is_in(path: &Path, bytes: &[u8]) -> bool {
    keys(path.file_name().unwrap_or_default().as_bytes(), bytes).next().is_some()
}

/// Whether the file is small, and holds one.
pub(crate) fn is_in_file(path: &Path) -> bool {
    stockade_fs::read(path, MAX_BYTES).is_ok_and(|bytes| is_in(path, &bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_told_from_a_mention_of_one() {
        let (begin, long) = (concat!("-----BEGIN RSA PRIVATE", " KEY-----"), "Ab1/".repeat(16));
        for (name, text, expected) in [
            ("a", format!("{begin}\r\nAbcdef"), true),
            ("a.json", format!(r#"{{"k": "{begin}\n{long}"}}"#), true),
            ("a", format!("{begin}\nProc-Type: 4,ENCRYPTED"), true),
            ("a.py", format!("k = '''{begin}\n{long}"), true),
            ("a", format!("{}1{long}", concat!("AGE-SECRET", "-KEY-")), true),
            ("a.py", format!("if line == \"{begin}\" anything"), false),
            ("a", format!("{begin}\n...\n-----END RSA PRIVATE KEY-----\nAbcdef"), false),
            ("a", format!("-----BEGIN PUBLIC KEY-----\n{long}"), false),
        ] {
            assert_eq!(is_in(name.as_ref(), text.as_bytes()), expected, "{text}");
        }
    }
}
