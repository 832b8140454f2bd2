//! Secrets that the command uses without holding them.

mod frames;
mod redact;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use ring::rand::{SystemRandom, generate};
use stockade_policy::network::{Endpoint, RequestLine, SecretTarget};

use crate::Error;
use crate::codec::http::Request;

pub use frames::Frames;
pub use redact::Redactor;

/// By variable.
pub struct Secrets(BTreeMap<String, Secret>);

struct Secret {
    value: String,
    placeholder: String,
    targets: Vec<SecretTarget>,
}

impl Secrets {
    pub fn new(
        targets: &[SecretTarget],
        variables: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let mut secrets = BTreeMap::new();
        for target @ SecretTarget { variable, .. } in targets {
            let secret = Secret::new(variable, variables.get(variable))?;
            secrets.entry(variable.clone()).or_insert(secret).targets.push(target.clone());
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

    /// Puts `target`'s secrets in place of their placeholders, and says whether there were any. One
    /// that is tied to requests goes only where each of the known `readings` is among them.
    pub fn substitute(
        &self,
        target: &Endpoint,
        readings: Option<&[RequestLine]>,
        request: &mut Request,
        redactor: &mut Redactor,
    ) -> bool {
        let mut swapped = false;
        for (_, secret) in self.meant_for(target).filter(|it| it.1.goes_to(target, readings)) {
            for (_, value) in &mut request.fields.0 {
                let Some((real, token)) = secret.fill_in_field(value) else { continue };
                redactor.add(token.into_bytes());
                (*value, swapped) = (real, true);
            }
        }
        swapped
    }

    /// The variables whose placeholders [`Self::substitute`] would leave in `request`.
    pub fn withheld(
        &self,
        target: &Endpoint,
        readings: Option<&[RequestLine]>,
        request: &Request,
    ) -> impl Iterator<Item = &str> {
        let is_sent = |secret: &Secret| {
            request.fields.0.iter().any(|it| secret.fill_in_field(&it.1).is_some())
        };
        let tied =
            self.meant_for(target).filter(move |(_, secret)| !secret.goes_to(target, readings));
        tied.filter(move |(_, secret)| is_sent(secret)).map(|(variable, _)| variable.as_str())
    }

    /// Asks for a response that can be searched, and returns what redacts it.
    pub fn prepare_redaction(&self, target: &Endpoint, request: &mut Request) -> Redactor {
        let mut redactor = Redactor::default();
        self.meant_for(target)
            .for_each(|(_, secret)| redactor.add_with_encodings(secret.value.as_bytes()));
        // Compression would hide an echo.
        let fields = &mut request.fields;
        fields.set("Accept-Encoding", "identity");
        fields.remove("grpc-accept-encoding");
        fields.remove("sec-websocket-extensions");
        redactor
    }

    fn meant_for(&self, target: &Endpoint) -> impl Iterator<Item = (&String, &Secret)> {
        self.0.iter().filter(|(_, secret)| secret.targets.iter().any(|it| it.hosts.covers(target)))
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
        Ok(Self { value: value.clone(), placeholder, targets: Vec::new() })
    }

    fn goes_to(&self, target: &Endpoint, readings: Option<&[RequestLine]>) -> bool {
        let ties = || self.targets.iter().filter_map(|it| it.requests.as_ref());
        self.targets.iter().any(|it| it.requests.is_none() && it.hosts.covers(target))
            || readings.is_some_and(|all| all.iter().all(|it| ties().any(|tie| tie.covers(it))))
    }

    /// The field with the real value, and its Base64 token if it is one of Basic authorisation.
    fn fill_in_field(&self, value: &[u8]) -> Option<(Vec<u8>, String)> {
        if let Some(real) = self.fill_in(value) {
            return Some((real, String::new()));
        }
        let token = BASE64_STANDARD.encode(self.fill_in(&basic(value)?)?);
        Some((format!("Basic {token}").into_bytes(), token))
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
