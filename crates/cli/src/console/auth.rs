//! Decides who gets in.
//!
//! The token is in the path and in no cookie, since a browser sends cookies to every port of a host.
//! It is good for one console alone: once that has ended, a sandboxed server may take the port and
//! be sent it. A page that was admitted holds the key, from which it works out the next console's
//! token, after that console has proved that it has the key too.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde_json::json;

use super::http::{Head, Response};
use super::key::{self, Key};

pub struct Auth {
    key: Key,
    /// Never `localhost`, which may lead to another listener, on `::1`.
    host: String,
    /// This console's own, and no secret.
    nonce: String,
}

pub enum Verdict<'a> {
    /// With the path that follows the token.
    Admitted(&'a str),
    Answered(Response),
}

impl Auth {
    pub fn new(key: Key, port: u16) -> io::Result<Self> {
        // Browsers leave out the default port.
        let host = if port == 80 { "127.0.0.1".into() } else { format!("127.0.0.1:{port}") };
        Ok(Self { key, host, nonce: BASE64.encode(key::random()?) })
    }

    /// The port is signed too, so nothing can be relayed from a console on another.
    fn sign(&self, purpose: &str) -> String {
        let message = format!("{} {} {purpose}", self.host, self.nonce);
        BASE64.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.key), message.as_bytes()))
    }

    pub fn url(&self) -> String {
        format!("http://{}/{}/", self.host, self.sign("token"))
    }

    /// For an admitted page alone.
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn judge<'a>(&self, head: &'a Head) -> Verdict<'a> {
        let refuse = |why: &str| {
            Verdict::Answered(Response::text(
                403,
                &format!("{why} Open the URL that `stockade ui` printed."),
            ))
        };
        if !head.values("host").eq([&self.host]) {
            return refuse("The console has another host name.");
        }
        if head.values("origin").any(|origin| origin.strip_prefix("http://") != Some(&self.host)) {
            return refuse("Other sites may not use the console.");
        }
        if let Some(challenge) = head.target.strip_prefix("/hello?") {
            let proof = self.sign(&format!("proof {challenge}"));
            return Verdict::Answered(Response::json(
                &json!({ "nonce": self.nonce, "proof": proof }),
            ));
        }
        let path = head.target.split('?').next().and_then(|path| path.strip_prefix('/'));
        let path = path.unwrap_or_default();
        let (token, rest) = path.split_once('/').map_or((path, None), |(a, b)| (a, Some(b)));
        // Comparing signatures keeps the time taken from telling how much of a guess is right.
        let blind = |token: &str| self.sign(&format!("compare {token}"));
        match rest {
            _ if blind(token) != blind(&self.sign("token")) => {
                refuse("The token is missing, or is an earlier console's.")
            }
            Some(rest) => Verdict::Admitted(rest),
            None => Verdict::Answered(Response::redirect(&self.url())),
        }
    }
}
