//! Takes well-known kinds of token, and private keys, out of a text.

use std::ops::Range;

use memchr::memmem;
use stockade_policy::credentials::TOKEN_STARTS;
use stockade_policy::redact::PLACEHOLDER;

/// Besides those that a setting's value is tested for.
const MORE_STARTS: &[&str] = &["AIza", "hooks.slack.com/services/", "discord.com/api/webhooks/"];
const KEY_MARK: &[u8] = b"PRIVATE KEY-----";

/// The text with a placeholder for each, or `None` if it has none or is not text.
pub fn without_tokens(text: &[u8]) -> Option<Vec<u8>> {
    if text[..text.len().min(1024)].contains(&0) {
        return None;
    }
    let mut found = Vec::new();
    for start in TOKEN_STARTS.iter().chain(MORE_STARTS) {
        found.extend(memmem::find_iter(text, start).filter_map(|at| token_at(text, at, start)));
    }
    found.extend(
        memmem::find_iter(text, KEY_MARK).filter_map(|at| key_at(text, at + KEY_MARK.len())),
    );
    found.sort_by_key(|range| range.start);
    found.first()?;
    let (mut kept, mut done) = (Vec::with_capacity(text.len()), 0);
    for range in found {
        if range.start >= done {
            kept.extend_from_slice(&text[done..range.start]);
            kept.extend_from_slice(PLACEHOLDER.as_bytes());
        }
        done = done.max(range.end);
    }
    kept.extend_from_slice(&text[done..]);
    Some(kept)
}

/// Transcripts hold images in base64, so a start with no `_` or `-` needs the whole token's shape.
fn token_at(text: &[u8], at: usize, start: &str) -> Option<Range<usize>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let follows_escape = matches!(text[..at], [.., b'\\', b'n' | b'r' | b't']);
    if text[..at].last().is_some_and(is_word) && !follows_escape {
        return None;
    }
    let more = match start {
        "eyJ" => b'.',
        _ if start.ends_with('/') => b'/',
        _ => b'_',
    };
    let rest = &text[at + start.len()..];
    let rest = &rest[..rest.iter().take_while(|it| is_word(it) || **it == more).count()];
    let is_random = |part: &[u8]| part.len() >= 10 && part.iter().any(u8::is_ascii_digit);
    let is_token = match start {
        "AKIA" | "ASIA" => {
            rest.len() == 16 && rest.iter().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit())
        }
        "AIza" => rest.len() == 35,
        "eyJ" => memmem::find(rest, b".eyJ").is_some(),
        "xox" => rest.get(1) == Some(&b'-') && rest.len() >= 16,
        _ => rest.len() >= 16 && rest.split(|it| !it.is_ascii_alphanumeric()).any(is_random),
    };
    is_token.then(|| at..at + start.len() + rest.len())
}

/// The base64 between a key's first and last line, which may be in a JSON string.
fn key_at(text: &[u8], at: usize) -> Option<Range<usize>> {
    let body = &text[at..text.len().min(at + (16 << 10))];
    let body = &body[..memmem::find(body, b"-----END")?];
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let is_key =
        !body.contains(&b'"') && body.split(|it| !is_base64(it)).any(|run| run.len() >= 40);
    is_key.then(|| at..at + body.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_is_replaced_and_its_likeness_is_not() {
        let random = "a1B2".repeat(10);
        let key = format!("-----BEGIN {0}\\n{random}\\n-----END {0}", "PRIVATE KEY-----");
        for (text, expected) in [
            (format!("T=ghp_{random};"), Some("T=?;")),
            (format!(r#""a\nsk-ant-api03-{random}""#), Some(r#""a\n?""#)),
            (format!("eyJ{random}.eyJ{random}.{random} "), Some("? ")),
            (key, Some(concat!("-----BEGIN PRIVATE", " KEY-----?-----END PRIVATE KEY-----"))),
            (format!("/eyJ{random}+AKIA{random}/xox{random}"), None),
            (format!("task-{random} npm_config_registry sk-your-key-goes-here"), None),
        ] {
            let kept = without_tokens(text.as_bytes()).map(|it| String::from_utf8(it).unwrap());
            assert_eq!(kept.map(|it| it.replace(PLACEHOLDER, "?")).as_deref(), expected, "{text}");
        }
    }
}
