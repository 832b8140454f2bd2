//! Judges a request and puts its secrets in, whichever protocol carries it.

use stockade_policy::network::{RequestLine, WEBSOCKET, overrides};
use stockade_policy::{Denial, Operation, shell_words};

use super::HttpError;
use crate::codec::http::Request;
use crate::proxy::outbound::{Destination, check_not_revoked};
use crate::secret::Redactor;
use crate::state::{Connection, Passage, SharedState};

/// A request that may be sent, and what its response must pass.
pub struct Screened {
    pub redactor: Redactor,
    pub line: RequestLine,
    /// Whether its host has request rules or secrets.
    is_inspected: bool,
    /// Whether it holds a secret, so that a response which can't be searched is refused.
    holds_secret: bool,
    /// What the connection carries if the server switches protocols, where it was asked to.
    passage: Option<Passage>,
}

pub async fn screen(
    conn: &Connection,
    request: &mut Request,
    to: &Destination,
    has_body: bool,
) -> Result<Screened, HttpError> {
    let (shared, target) = (&conn.shared, &to.endpoint);
    let (is_judged, has_secrets) =
        (shared.rules().judges(target), shared.secrets.has_any_for(target));
    // A host that has just lost its grant has no rules either, and its connection is yet to end.
    check_not_revoked(conn, target)?;
    let is_websocket = request.method == "GET" && request.fields.list("upgrade") == ["websocket"];
    let method = if is_websocket { WEBSOCKET } else { &request.method }.to_owned();
    let path = request.target.split('?').next().unwrap_or_default().to_owned();
    let mut screened = Screened {
        redactor: Redactor::default(),
        line: RequestLine { method, endpoint: target.clone(), path },
        is_inspected: is_judged || has_secrets,
        holds_secret: false,
        passage: None,
    };
    // After any other upgrade, requests would go unjudged and echoes unseen.
    if screened.is_inspected && !is_websocket {
        ["upgrade", "http2-settings"].into_iter().for_each(|name| request.fields.remove(name));
    }
    screened.passage = request.upgrades().then(|| match is_websocket {
        true => Passage::WebSocket(screened.line.clone()),
        false => Passage::Bytes,
    });
    if !screened.is_inspected {
        return Ok(screened);
    }
    let readings = readings(&screened.line, request, has_body);
    let other_target = request.fields.0.iter().find(|field| overrides::names_target(&field.0));
    let lines = Vec::from_iter(readings.iter().map(|reading| reading.0.clone()));
    let lines = other_target.is_none().then_some(&lines[..]);
    for variable in shared.secrets.withheld(target, lines, request) {
        (shared.callbacks.warn)(withheld_warning(variable, &screened.line));
    }
    if let Some((field, _)) = other_target.filter(|_| is_judged) {
        let rule =
            format!("request rules can't judge it: its {field} field may name another target");
        let denial = Denial::observed(Operation::Request, screened.line.to_string(), rule, None);
        return Err(shared.refuse(denial).into());
    }
    for (line, note) in readings.iter().filter(|_| is_judged) {
        if conn.admit(line, note).await? && is_websocket {
            screened.passage = Some(Passage::Approved);
        }
    }
    if has_secrets {
        screened.redactor = shared.secrets.prepare_redaction(target, request);
        screened.holds_secret = to.may_carry_secrets(shared)
            && shared.secrets.substitute(target, lines, request, &mut screened.redactor);
    }
    Ok(screened)
}

fn withheld_warning(variable: &str, line: &RequestLine) -> String {
    let flag = shell_words(["--secret", &format!("{variable}={}", line.pattern())].into_iter());
    format!(
        "${variable} is tied to other requests than {line}; {flag} allows it with the real value"
    )
}

/// Each request that a server may take this one for, and why.
fn readings(
    line: &RequestLine,
    request: &Request,
    has_body: bool,
) -> Vec<(RequestLine, &'static str)> {
    let named = overrides::methods(&request.target, &request.fields.0)
        .map(|method| (method, "; a method override names it"));
    let uploads = has_body && matches!(request.method.as_str(), "GET" | "HEAD");
    let upload = uploads.then(|| ("POST".to_owned(), "; a GET with a body counts as one"));
    let all = [(line.method.clone(), "")].into_iter().chain(named).chain(upload);
    all.map(|(method, note)| (RequestLine { method, ..line.clone() }, note)).collect()
}

impl Screened {
    /// Lists the request in the report. Call it once there is a connection to send it on.
    pub fn record(&self, shared: &SharedState) {
        if self.is_inspected {
            shared.dialer.traffic.count(&self.line);
        }
    }

    /// Why a response can't be passed on. `is_encoded` says that it has a compressed body.
    pub fn objection(&self, status: u16, is_encoded: bool) -> Option<&'static str> {
        if status == 101 && self.passage.is_none() {
            return Some("the server switched protocols unasked");
        }
        (self.holds_secret && is_encoded)
            .then_some("it is compressed, so it can't be searched for the secret")
    }

    /// Notes that the server has switched protocols, and gives what redacts its frames.
    pub fn upgraded(self, conn: &Connection) -> std::io::Result<Redactor> {
        conn.open_passage(self.passage.unwrap_or(Passage::Bytes))?;
        Ok(self.redactor)
    }
}
