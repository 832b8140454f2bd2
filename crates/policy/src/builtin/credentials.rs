//! Tells whether a setting's name or value looks like a credential's.

/// A name that contains one of these, in any case, holds a credential.
#[rustfmt::skip]
const SECRET_WORDS: &[&str] = &[
    "token", "passw", "passphrase", "secret", "_auth", "authident", "authorization", "apikey", "api_key", "api-key",
    "accesskey", "access_key", "privatekey", "private_key", "signingkey", "credential", "username",
];

/// The same, for a name that ends in one of these.
const SECRET_ENDINGS: &[&str] = &["key", "auth", "pass", "pwd", "otp", "_pat", ".pat"];

/// How the tokens of well-known services begin.
#[rustfmt::skip]
pub const TOKEN_STARTS: &[&str] = &[
    "AKIA", "ASIA", "eyJ", "gho_", "ghp_", "ghs_", "github_pat_", "glpat-", "hf_", "hvs.", "npm_", "pypi-", "rk_", "sk-",
    "sk_", "whsec_", "xox",
];

const SWITCHES: &[&str] = &["", "0", "1", "false", "no", "off", "on", "true", "yes"];

/// Whether a setting or a variable of this name holds a credential.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || SECRET_ENDINGS.iter().any(|word| name.ends_with(word))
}

/// Whether a value only turns something on or off.
pub fn is_switch(value: &str) -> bool {
    SWITCHES.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether some word of a text is a known service's token, or long and random.
pub fn has_token(text: &str) -> bool {
    let is_random = |part: &str| {
        let has = |test: fn(&u8) -> bool| part.as_bytes().iter().any(test);
        part.len() >= 20
            && has(u8::is_ascii_digit)
            && has(u8::is_ascii_uppercase)
            && has(u8::is_ascii_lowercase)
    };
    text.split(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it)).any(|word| {
        let is_known = |start: &&str| {
            word.strip_prefix(start)
                .is_some_and(|it| it.len() >= 6 && it.contains(|it: char| it.is_ascii_digit()))
        };
        TOKEN_STARTS.iter().any(is_known) || word.split(['-', '_', '.']).any(is_random)
    })
}

/// Whether a list of flags or paths has a token, a URL with a login, or `password=…` in it.
pub fn has_credential(text: &str) -> bool {
    let assigns = |word: &str| {
        let parts = Vec::from_iter(word.split('='));
        parts.windows(2).any(|pair| {
            // Make tells its children of their job server so.
            is_credential_name(pair[0]) && !is_switch(pair[1]) && pair[0] != "--jobserver-auth"
        })
    };
    without_userinfo(text) != text
        || text
            .split_whitespace()
            .any(|word| assigns(word) || !word.contains('/') && has_token(word))
}

/// Removes `user:password@` from every URL in a text.
pub fn without_userinfo(text: &str) -> String {
    let mut parts = text.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end =
            part.find(|c: char| c.is_whitespace() || "/\"<".contains(c)).unwrap_or(part.len());
        kept.push_str("://");
        kept.push_str(&part[part[..end].rfind('@').map_or(0, |at| at + 1)..]);
    }
    kept
}
