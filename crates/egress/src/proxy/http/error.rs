//! The responses that the proxy makes itself.

use std::io;
use std::time::Duration;

use stockade_policy::describe_grant;
use tokio::time::timeout;

use crate::state::ConnectError;
use crate::stream::Stream;

/// Closing with unread data would reset the connection before the client read the response.
const LINGER: Duration = Duration::from_secs(2);

pub struct HttpError {
    pub status: u16,
    /// ASCII on one line: it is the reason phrase too, which is all that many clients show.
    pub text: String,
}

impl HttpError {
    pub fn new(status: u16, text: impl std::fmt::Display) -> Self {
        let text = format!("stockade: {text}").replace(|c| !matches!(c, ' '..='~'), "?");
        Self { status, text }
    }

    pub fn bad_request(error: io::Error) -> Self {
        let status = if error.kind() == io::ErrorKind::FileTooLarge { 431 } else { 400 };
        Self::new(status, format_args!("cannot read the request: {error}"))
    }

    pub fn withheld(why: impl std::fmt::Display) -> Self {
        Self::new(502, format_args!("cannot pass the response on: {why}"))
    }

    pub async fn send(self, mut client: Stream) -> io::Result<()> {
        let Self { status, text } = self;
        let response = format!(
            "HTTP/1.1 {status} {text}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n{text}\n",
            text.len() + 1
        );
        client.writer.send(response.as_bytes()).await?;
        client.writer.end().await;
        let discard = async {
            while client.reader.fill().await? {
                client.reader.take(usize::MAX);
            }
            Ok(())
        };
        timeout(LINGER, discard).await?
    }
}

impl From<ConnectError> for HttpError {
    fn from(failure: ConnectError) -> Self {
        match failure {
            ConnectError::Unreachable(text) => Self::new(502, text),
            ConnectError::Refused(denial) => {
                let flags = describe_grant(denial.grant.as_deref());
                let grant =
                    denial.allow_line().map(|line| format!("; {flags}, or now with: {line}"));
                let (target, rule, grant) = (denial.target, denial.rule, grant.unwrap_or_default());
                Self::new(403, format_args!("{target} is refused ({rule}){grant}"))
            }
        }
    }
}
