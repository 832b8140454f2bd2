//! The responses that the proxy makes itself.

use std::io;
use std::time::Duration;

use tokio::time::timeout;

use crate::gate::Failure;
use crate::wire::Wire;

/// Closing with unread data would reset the connection before the client read the response.
const LINGER: Duration = Duration::from_secs(2);

pub struct Refusal {
    status: u16,
    /// ASCII on one line: it is the reason phrase too, which is all that many clients show.
    text: String,
}

impl Refusal {
    pub fn new(status: u16, text: impl std::fmt::Display) -> Self {
        let text = format!("stockade: {text}").replace(|c| !matches!(c, ' '..='~'), "?");
        Self { status, text }
    }

    pub fn bad_request(error: io::Error) -> Self {
        let status = if error.kind() == io::ErrorKind::FileTooLarge { 431 } else { 400 };
        Self::new(status, format_args!("cannot read the request: {error}"))
    }

    pub async fn send(self, mut client: Wire) -> io::Result<()> {
        let Self { status, text } = self;
        let response = format!(
            "HTTP/1.1 {status} {text}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n{text}\n",
            text.len() + 1
        );
        client.sink.send(response.as_bytes()).await?;
        client.sink.end().await;
        let discard = async {
            while client.source.fill().await? {
                client.source.take(usize::MAX);
            }
            Ok(())
        };
        timeout(LINGER, discard).await?
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unreachable(text) => Self::new(502, text),
            Failure::Refused(denial) => {
                let grant =
                    denial.grant.map(|grant| format!("; allow it with {}", grant.join(" ")));
                let (target, rule, grant) = (denial.target, denial.rule, grant.unwrap_or_default());
                Self::new(403, format_args!("{target} is refused ({rule}){grant}"))
            }
        }
    }
}
