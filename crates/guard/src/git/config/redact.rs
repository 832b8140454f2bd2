//! Takes the credentials out of a config.

use stockade_policy::git_keys::{CREDENTIAL_NAMES, CREDENTIAL_TEXT};

use super::{Config, Key, Setting, Value, render};

impl Config {
    /// The settings that `keep` accepts, without credentials. Comments go too: old tokens end up there.
    pub fn redacted(&self, keep: impl Fn(&Key) -> bool) -> Vec<u8> {
        render(
            self.settings.iter().filter(|setting| keep(&setting.key)).filter_map(Setting::redacted),
        )
    }

    /// What a command's copy of it holds.
    pub fn shown(&self) -> Vec<u8> {
        if self.has_credentials() { self.redacted(|_| true) } else { self.text.clone() }
    }

    pub fn has_credentials(&self) -> bool {
        let changes = |setting: &Setting| {
            setting
                .redacted()
                .is_none_or(|(key, value)| key != setting.key || value != setting.value)
        };
        self.settings.iter().any(changes) || without_logins(&self.text) != self.text
    }
}

impl Setting {
    /// Gives `None` if the whole setting is a credential.
    pub(super) fn redacted(&self) -> Option<(Key, Value)> {
        let value = self.value.as_deref().map(|value| match self.key.name == "proxy" {
            // It needs no scheme.
            true if !value.windows(3).any(|part| part == b"://") => {
                value.rsplit(|&byte| byte == b'@').next().unwrap_or(value).to_vec()
            }
            _ => without_logins(value),
        });
        let text =
            String::from_utf8_lossy(value.as_deref().unwrap_or_default()).to_ascii_lowercase();
        let name = &self.key.name;
        // An alias is named by its user, so its name says nothing.
        let by_name = self.key.section != "alias"
            && (name == "pass" || CREDENTIAL_NAMES.iter().any(|part| name.contains(part)));
        if by_name || CREDENTIAL_TEXT.iter().any(|part| text.contains(part)) {
            return None;
        }
        let subsection = self.key.subsection.as_deref().map(without_logins);
        Some((Key { subsection, ..self.key.clone() }, value))
    }
}

/// The same question of a text that can't be parsed.
pub(crate) fn may_hold_credentials(text: &[u8]) -> bool {
    let lower = String::from_utf8_lossy(text).to_ascii_lowercase();
    CREDENTIAL_NAMES.iter().chain(CREDENTIAL_TEXT).any(|part| lower.contains(part))
        || without_logins(text) != text
}

/// Removes `user:password@` from every URL in `text`. An SSH user name is no secret and is needed,
/// but over HTTP a token often stands alone as the name.
fn without_logins(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    while let Some(at) = text.windows(3).position(|window| window == b"://") {
        let (before, rest) = text.split_at(at + 3);
        out.extend(before);
        let end = rest.iter().position(|byte| b"/\" \t\n".contains(byte)).unwrap_or(rest.len());
        text = match rest[..end].iter().rposition(|&byte| byte == b'@') {
            Some(at) if !before.ends_with(b"ssh://") => &rest[at + 1..],
            Some(at) => {
                out.extend(rest[..at].iter().take_while(|&&byte| byte != b':'));
                &rest[at..]
            }
            None => rest,
        };
    }
    out.extend(text);
    out
}
