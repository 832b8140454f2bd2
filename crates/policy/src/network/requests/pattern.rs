//! A request as it is judged, and the values of `--allow-request` and `--deny-request`.

use std::fmt;
use std::str::FromStr;

use super::path::{Path, PathPattern};
use crate::network::{Endpoint, HostPattern, SyntaxError};

/// The method that stands for a GET which opens a WebSocket. Nothing in one can be judged, so only
/// a grant that names this allows it.
pub const WEBSOCKET: &str = "WEBSOCKET";

/// IANA's that are in use, and those of caches and of Vault.
#[rustfmt::skip]
const KNOWN_METHODS: &[&str] = &[
    "*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY", WEBSOCKET,
    "ACL", "COPY", "LINK", "LOCK", "MERGE", "MKCALENDAR", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH",
    "REPORT", "SEARCH", "UNLINK", "UNLOCK", "BAN", "PURGE", "LIST",
];

/// What a path holds only by mistake, as in `/{id}` or two rules in one, and how to write it.
const RESERVED: [(&str, &str); 4] = [("{", "%7B"), ("<", "%3C"), ("/:", "/%3A"), (" ", "%20")];

const USAGE: &str =
    "write METHOD HOST[:PORT]/PATH in quotes, as in 'GET api.github.com/repos/acme/**'";

/// What is judged of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestLine {
    /// Its method.
    pub method: String,
    /// Its server.
    pub endpoint: Endpoint,
    /// Its path as it was sent, without the query.
    pub path: String,
}

/// `METHOD[,METHOD] HOST[:PORT]/PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestPattern {
    /// In upper case, or `*`.
    methods: Vec<String>,
    pub(crate) hosts: HostPattern,
    path: PathPattern,
    typed_path: String,
}

impl RequestLine {
    /// An error says why no rule can judge it.
    pub(super) fn readings(&self) -> Result<Path, &'static str> {
        match self.method.as_str() {
            "CONNECT" => Err("it asks for a tunnel"),
            method if !is_method(method) => Err("the method is not a word in upper case"),
            _ => Path::parse(&self.path),
        }
    }

    /// The pattern that covers this alone.
    pub fn pattern(&self) -> String {
        let escape = |path: String, (plain, escaped): &(&str, &str)| path.replace(plain, escaped);
        let path = RESERVED.iter().fold(self.path.replace('*', "%2A"), escape);
        format!("{} {}{path}", self.method, self.endpoint)
    }
}

impl RequestPattern {
    /// Whether this, as a grant, covers `request`.
    pub fn covers(&self, request: &RequestLine) -> bool {
        self.hosts.covers(&request.endpoint)
            && request.readings().is_ok_and(|path| self.allows(&request.method, &path))
    }

    /// Says so if one of its methods looks mistyped.
    pub(crate) fn unknown_method(&self) -> Option<String> {
        let method = self.methods.iter().find(|it| !KNOWN_METHODS.contains(&it.as_str()))?;
        Some(format!(
            "{method} in '{self}' is no known method; * is any, and {WEBSOCKET} a WebSocket"
        ))
    }

    pub(super) fn allows(&self, method: &str, path: &Path) -> bool {
        self.has_method(method) && self.path.covers(path)
    }

    pub(super) fn denies(&self, method: &str, path: &Path) -> bool {
        (self.has_method(method) || method == WEBSOCKET && self.has_method("GET"))
            && self.path.denies(path)
    }

    fn has_method(&self, method: &str) -> bool {
        self.methods.iter().any(|own| match (own.as_str(), method) {
            ("*", _) => method != WEBSOCKET,
            ("GET", "HEAD") => true,
            _ => own == method,
        })
    }
}

fn is_method(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_uppercase())
        && word.bytes().all(|byte| byte.is_ascii_uppercase() || matches!(byte, b'-' | b'_'))
}

impl FromStr for RequestPattern {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let refuse = |reason: &str| SyntaxError::new(text, reason);
        if text.split('/').next().is_some_and(|start| start.ends_with(':')) && text.contains("://")
        {
            return Err(refuse("leave out the scheme: a rule holds for http and https"));
        }
        let rule = text.trim_ascii();
        let Some(slash) = rule.find('/') else {
            return Err(refuse(if rule.contains(' ') {
                "it has no path; /** is every path"
            } else {
                USAGE
            }));
        };
        let (before, typed_path) = rule.split_at(slash);
        let words = before.rsplit_once(char::is_whitespace).filter(|(_, hosts)| !hosts.is_empty());
        let (methods, hosts) = words.ok_or_else(|| refuse(USAGE))?;
        let methods = Vec::from_iter(methods.split(',').map(|it| it.trim().to_ascii_uppercase()));
        if !methods.iter().all(|method| method == "*" || is_method(method)) {
            return Err(refuse("a method is a word such as GET, a list such as GET,POST, or *"));
        }
        if methods.iter().any(|method| method == "CONNECT") {
            return Err(refuse("nothing in a tunnel can be judged; use --allow-host"));
        }
        if typed_path.contains('?') {
            return Err(refuse("a query is not judged, so leave it out"));
        }
        if let Some((plain, escaped)) = RESERVED.iter().find(|it| typed_path.contains(it.0)) {
            return Err(refuse(&format!(
                "a rule has one path, in which * is any segment; write {plain:?} itself as {escaped}"
            )));
        }
        let path = PathPattern::parse(typed_path).map_err(refuse)?;
        Ok(Self { methods, hosts: hosts.parse()?, path, typed_path: typed_path.into() })
    }
}

/// Reads `METHOD HOST[:PORT][/PATH]`, with 443 as the default, or `METHOD URL`.
impl FromStr for RequestLine {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let usage = || SyntaxError::new(text, "write 'METHOD URL' or 'METHOD HOST[:PORT]/PATH'");
        let (method, url) = text.trim().split_once(char::is_whitespace).ok_or_else(usage)?;
        let url = url.trim_start().split('?').next().unwrap_or_default();
        let (port, rest) = match url.split_once("://").filter(|it| !it.0.contains('/')) {
            Some(("http" | "ws", rest)) => (80, rest),
            Some(("https" | "wss", rest)) => (443, rest),
            Some(_) => return Err(usage()),
            None => (443, url),
        };
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (method, path) = (method.to_ascii_uppercase(), format!("/{path}"));
        Ok(Self { method, endpoint: Endpoint::parse(host, port)?, path })
    }
}

impl fmt::Display for RequestPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.methods.join(","), self.hosts, self.typed_path)
    }
}

impl fmt::Display for RequestLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.method, self.endpoint, self.path)
    }
}
