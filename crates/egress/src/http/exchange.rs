//! One request and its response, each flowing while the other does.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::body::{self, Framing};
use super::destination::is_for_proxy;
use super::head::{Request, Response};
use super::refusal::Refusal;
use crate::secret::Redactor;
use crate::wire::{Sink, Source, Wire};

/// What becomes of the client's connection.
pub enum Outcome {
    KeptAlive,
    Closed,
    Upgraded,
    /// The server closed without a word.
    Unanswered,
    Refused(Refusal),
}

pub struct Exchange {
    pub request: Request,
    pub framing: Framing,
    pub redactor: Redactor,
    /// Whether the request holds a secret, so that a response which can't be searched is refused.
    pub holds_secret: bool,
    pub through_proxy: bool,
}

impl Exchange {
    pub async fn run(&mut self, client: &mut Wire, server: &mut Wire) -> io::Result<Outcome> {
        let (head, framing, sent) = (self.request.bytes(), self.framing, AtomicBool::new(false));
        let upload = async {
            let (source, sink) = (&mut client.source, &mut server.sink);
            let whole = sink.send(&head).await.is_ok()
                && body::forward(source, sink, framing, &mut Redactor::default()).await.is_ok();
            sent.store(whole, Relaxed);
            // The server learns of a client's end as it would with no proxy between them.
            if !whole || (source.ahead().is_empty() && !source.fill().await.unwrap_or(false)) {
                sink.end().await;
            }
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = upload => never,
            outcome = self.respond(&mut server.source, &mut client.sink) => outcome?,
        };
        // The rest of an unfinished body must not be taken for the next request.
        Ok(match outcome {
            Outcome::KeptAlive | Outcome::Upgraded if !sent.load(Relaxed) => Outcome::Closed,
            outcome => outcome,
        })
    }

    async fn respond(&mut self, server: &mut Source, client: &mut Sink) -> io::Result<Outcome> {
        loop {
            if server.need(1).await.is_err() {
                return Ok(Outcome::Unanswered);
            }
            let (response, framing) = match self.read_response(server).await {
                Ok(read) => read,
                Err(error) => {
                    let text = format_args!("cannot pass the response on: {error}");
                    return Ok(Outcome::Refused(Refusal::new(502, text)));
                }
            };
            client.send(&self.redactor.whole(&response.bytes())).await?;
            match response.status {
                101 => return Ok(Outcome::Upgraded),
                100..200 => continue,
                _ => body::forward(server, client, framing, &mut self.redactor).await?,
            }
            let alive = framing != Framing::UntilClose
                && response.fields.keep_alive(response.version)
                && self.request.fields.keep_alive(self.request.version);
            return Ok(if alive { Outcome::KeptAlive } else { Outcome::Closed });
        }
    }

    async fn read_response(&self, server: &mut Source) -> io::Result<(Response, Framing)> {
        let mut response = Response::read(server).await?;
        let framing = Framing::of_response(&response, &self.request.method)?;
        let encoded = response.fields.list("content-encoding").iter().any(|c| c != "identity");
        let problem = match response.status {
            101 if !super::upgrades(&self.request) => "the server switched protocols unasked",
            407 if self.through_proxy => "the host's proxy refused its credentials",
            _ if self.holds_secret && encoded && framing != Framing::Length(0) => {
                "it is compressed, so it can't be searched for the secret"
            }
            _ => "",
        };
        if self.through_proxy {
            response.fields.0.retain(|field| !is_for_proxy(&field.0));
            if response.status >= 200 {
                response.fields.set("Connection", "close");
            }
        }
        if problem.is_empty() { Ok((response, framing)) } else { Err(io::Error::other(problem)) }
    }
}
