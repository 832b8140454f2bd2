//! The values that are known to be secrets, wherever in a text they turn up.

use std::ffi::OsString;
use std::fmt;

use stockade_policy::credentials::is_credential_name;
use stockade_policy::{Policy, Settings};

use super::redact::REDACTED;

/// A shorter value is in too many harmless words.
const MIN_BYTES: usize = 6;
/// Past so many, the oldest is forgotten.
const MAX_KNOWN: usize = 256;

#[derive(Default)]
pub struct KnownSecrets(Vec<String>);

impl KnownSecrets {
    pub fn of_this_process() -> Self {
        let mut known = Self::default();
        for (name, value) in std::env::vars_os() {
            known.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        known
    }

    pub fn add_settings(&mut self, layers: &[Settings]) {
        for layer in layers {
            for secret in &layer.network.secrets {
                self.add_secret(secret.split('=').next().unwrap_or_default());
            }
            for (name, value) in layer.env.iter().filter_map(|it| Some((&it.0, it.1.as_ref()?))) {
                self.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
            }
        }
    }

    /// `callers` are the variables of another process, on whose behalf this one runs the command.
    pub fn add_policy(&mut self, policy: &Policy, callers: &[(OsString, OsString)]) {
        for (name, value) in callers {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            match policy.network.secrets().iter().any(|secret| secret.variable == name) {
                true => self.add(&value),
                false => self.add_variable(&name, &value),
            }
        }
        policy.network.secrets().iter().for_each(|secret| self.add_secret(&secret.variable));
        let named = policy.env.iter().filter(|it| it.1.source != stockade_policy::Source::BuiltIn);
        for (name, variable) in named {
            self.add_variable(&name.to_string_lossy(), &variable.value.to_string_lossy());
        }
    }

    /// A `--secret` is one whatever its name.
    fn add_secret(&mut self, variable: &str) {
        self.add(&std::env::var(variable).unwrap_or_default());
    }

    /// Paths and people's names also go by such names, as in `PWD` and `GIT_AUTHOR_NAME`.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let is_harmless = value.len() < MIN_BYTES
            || name.ends_with("NAME")
            || name.contains("_AUTHOR_")
            || value.starts_with('/') && (name.ends_with("PWD") || value.contains('.'));
        if !is_harmless && is_credential_name(name) {
            self.add(value);
        }
    }

    fn add(&mut self, value: &str) {
        if !value.is_empty() && !self.0.iter().any(|known| known == value) {
            self.0.insert(0, value.into());
            self.0.truncate(MAX_KNOWN);
        }
    }

    pub fn remove(&self, text: &str) -> String {
        let mut found = Vec::from_iter(self.0.iter().filter(|value| text.contains(&**value)));
        // One may be a part of another.
        found.sort_by_key(|value| std::cmp::Reverse(value.len()));
        found.into_iter().fold(text.into(), |text: String, value| text.replace(value, REDACTED))
    }
}

impl fmt::Debug for KnownSecrets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("KnownSecrets")
    }
}
