//! Secrets that the command uses without holding them.

mod redact;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use ring::rand::{SystemRandom, generate};
use stockade_policy::network::{Endpoint, HostPattern, SecretTarget};

use crate::Error;
use crate::codec::http::Request;

pub use redact::Redactor;

/// By variable.
pub struct Secrets(BTreeMap<String, Secret>);

struct Secret {
    value: String,
    placeholder: String,
    hosts: Vec<HostPattern>,
}

impl Secrets {
    pub fn new(
        targets: &[SecretTarget],
        variables: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let mut secrets = BTreeMap::new();
        for SecretTarget { variable, hosts, .. } in targets {
            let secret = Secret::new(variable, variables.get(variable))?;
            secrets.entry(variable.clone()).or_insert(secret).hosts.push(hosts.clone());
        }
        Ok(Self(secrets))
    }

    pub fn placeholders(&self) -> Vec<(String, String)> {
        self.0.iter().map(|(name, secret)| (name.clone(), secret.placeholder.clone())).collect()
    }

    /// Whether any secret is meant for `target`.
    pub fn has_any_for(&self, target: &Endpoint) -> bool {
        self.meant_for(target).next().is_some()
    }

    /// Puts `target`'s secrets in place of their placeholders, and says whether there were any.
    pub fn substitute(
        &self,
        target: &Endpoint,
        request: &mut Request,
        redactor: &mut Redactor,
    ) -> bool {
        let mut swapped = false;
        for secret in self.meant_for(target) {
            for (_, value) in &mut request.fields.0 {
                if let Some(real) = secret.fill_in(value) {
                    *value = real;
                } else if let Some(login) = basic(value).and_then(|login| secret.fill_in(&login)) {
                    let token = BASE64_STANDARD.encode(login);
                    *value = format!("Basic {token}").into_bytes();
                    redactor.add(token.into_bytes());
                } else {
                    continue;
                }
                swapped = true;
            }
        }
        swapped
    }

    /// Asks for a response that can be searched, and returns what redacts it.
    pub fn prepare_redaction(&self, target: &Endpoint, request: &mut Request) -> Redactor {
        let mut redactor = Redactor::default();
        self.meant_for(target)
            .for_each(|secret| redactor.add_with_encodings(secret.value.as_bytes()));
        // Compression and HTTP/2 would hide an echo.
        let fields = &mut request.fields;
        fields.set("Accept-Encoding", "identity");
        fields.remove("sec-websocket-extensions");
        if fields.list("upgrade") != ["websocket"] {
            fields.remove("upgrade");
        }
        redactor
    }

    fn meant_for(&self, target: &Endpoint) -> impl Iterator<Item = &Secret> {
        self.0.values().filter(|secret| secret.hosts.iter().any(|hosts| hosts.covers(target)))
    }
}

impl Secret {
    fn new(variable: &str, value: Option<&String>) -> Result<Self, Error> {
        let refuse = |why| Error::Invalid(format!("cannot use ${variable} as a secret: {why}"));
        let value = value.filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| {
            refuse("it is not set; export it first, or put it in the workspace's .env")
        })?;
        if value.contains(char::is_control) {
            return Err(refuse(
                "it has a line break or control character, which no header can hold",
            ));
        }
        let random =
            generate(&SystemRandom::new()).map_err(|_| refuse("there is no randomness"))?;
        let placeholder =
            format!("stockade_stand_in_{:032x}", u128::from_ne_bytes(random.expose()));
        Ok(Self { value: value.clone(), placeholder, hosts: Vec::new() })
    }

    /// None if the placeholder isn't in `text`.
    fn fill_in(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut real = Vec::new();
        let mut from = 0;
        for at in memmem::find_iter(text, &self.placeholder) {
            real.extend([&text[from..at], self.value.as_bytes()].concat());
            from = at + self.placeholder.len();
        }
        (from > 0).then(|| [&real, &text[from..]].concat())
    }
}

/// The `user:password` of Basic authorisation.
fn basic(value: &[u8]) -> Option<Vec<u8>> {
    let (scheme, token) = value.split_at_checked(6)?;
    scheme
        .eq_ignore_ascii_case(b"basic ")
        .then(|| BASE64_STANDARD.decode(token.trim_ascii()).ok())?
}
