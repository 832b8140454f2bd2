//! One request and its response, each flowing while the other does.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::body::{self, Framing};
use super::destination::is_for_proxy;
use super::{HttpError, Screened};
use crate::codec::http::{Request, Response};
use crate::secret::Redactor;
use crate::stream::{Reader, Stream, Writer};

/// What becomes of the client's connection.
pub enum Outcome {
    KeptAlive,
    Closed,
    Upgraded,
    /// The server closed without a response.
    Unanswered,
    Refused(HttpError),
}

pub struct Exchange {
    pub request: Request,
    pub framing: Framing,
    pub screened: Screened,
    pub through_proxy: bool,
}

impl Exchange {
    pub async fn run(&mut self, client: &mut Stream, server: &mut Stream) -> io::Result<Outcome> {
        let (head, framing, sent) = (self.request.bytes(), self.framing, AtomicBool::new(false));
        let upload = async {
            let (reader, writer) = (&mut client.reader, &mut server.writer);
            let whole = writer.send(&head).await.is_ok()
                && body::forward(reader, writer, framing, &mut Redactor::default()).await.is_ok();
            sent.store(whole, Relaxed);
            // The server learns of a client's end as it would with no proxy between them.
            if !whole || (reader.ahead().is_empty() && !reader.fill().await.unwrap_or(false)) {
                writer.end().await;
            }
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = upload => never,
            outcome = self.respond(&mut server.reader, &mut client.writer) => outcome?,
        };
        // The rest of an unfinished body must not be taken for the next request.
        Ok(match outcome {
            Outcome::KeptAlive | Outcome::Upgraded if !sent.load(Relaxed) => Outcome::Closed,
            outcome => outcome,
        })
    }

    async fn respond(&mut self, server: &mut Reader, client: &mut Writer) -> io::Result<Outcome> {
        loop {
            if server.need(1).await.is_err() {
                return Ok(Outcome::Unanswered);
            }
            let (response, framing) = match self.read_response(server).await {
                Ok(read) => read,
                Err(error) => return Ok(Outcome::Refused(HttpError::withheld(error))),
            };
            client.send(&self.screened.redactor.whole(&response.bytes())).await?;
            match response.status {
                101 => return Ok(Outcome::Upgraded),
                100..200 => continue,
                _ => body::forward(server, client, framing, &mut self.screened.redactor).await?,
            }
            let alive = framing != Framing::UntilClose
                && response.fields.keep_alive(response.version)
                && self.request.fields.keep_alive(self.request.version);
            return Ok(if alive { Outcome::KeptAlive } else { Outcome::Closed });
        }
    }

    async fn read_response(&self, server: &mut Reader) -> io::Result<(Response, Framing)> {
        let mut response = Response::read(server).await?;
        let framing = Framing::of_response(&response, &self.request.method)?;
        let encoded = response.fields.list("content-encoding").iter().any(|c| c != "identity");
        let objection = match response.status {
            407 if self.through_proxy => Some("the host's proxy refused its credentials"),
            status => self.screened.objection(status, encoded && framing != Framing::Length(0)),
        };
        if self.through_proxy {
            response.fields.0.retain(|field| !is_for_proxy(&field.0));
            if response.status >= 200 {
                response.fields.set("Connection", "close");
            }
        }
        objection.map_or(Ok((response, framing)), |why| Err(io::Error::other(why)))
    }
}
