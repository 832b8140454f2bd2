//! The real server's side of a terminated connection. It is dialled again when the server closes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::rt::Executor;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;

use super::body::RequestBody;
use super::tasks::Spawner;
use crate::limits;
use crate::proxy::outbound::{self, Destination, cannot_reach};
use crate::state::{ConnectError, Connection};
use crate::stream::Stream;
use crate::tls::{HTTP_1, HTTP_2};

pub struct Upstream {
    pub to: Destination,
    pub is_http2: bool,
    link: Mutex<Link>,
    has_answered: AtomicBool,
}

pub struct Dialed {
    stream: Stream,
    pub picked_http2: bool,
}

enum Link {
    Closed,
    Unused(Dialed),
    Http1(http1::SendRequest<RequestBody>),
    Http2(http2::SendRequest<RequestBody>),
}

pub enum SendError {
    Connect(ConnectError),
    /// The first request failed.
    First(hyper::Error),
    /// A later one did. A client that sees the same silence knows whether to try again.
    Later(hyper::Error),
}

impl Dialed {
    pub async fn new(
        conn: &Connection,
        to: &Destination,
        protocols: Vec<Vec<u8>>,
    ) -> Result<Self, ConnectError> {
        let (stream, picked) = match to.tls {
            true => outbound::connect_tls(conn, &to.endpoint, protocols).await?,
            false => (outbound::connect_http(conn, to, true).await?.0, None),
        };
        Ok(Self { stream, picked_http2: picked.as_deref() == Some(HTTP_2) })
    }
}

impl Upstream {
    pub fn new(to: Destination, is_http2: bool, dialed: Option<Dialed>) -> Self {
        let link = Mutex::new(dialed.map_or(Link::Closed, Link::Unused));
        Self { to, is_http2, link, has_answered: AtomicBool::new(false) }
    }

    /// `on_send` is called once there is a connection.
    pub async fn send(
        &self,
        (conn, spawner): (&Connection, &Spawner),
        request: Request<RequestBody>,
        on_send: impl FnOnce(),
    ) -> Result<Response<Incoming>, SendError> {
        let mut link = self.link.lock().await;
        if !link.is_ready().await {
            let unused = std::mem::replace(&mut *link, Link::Closed);
            *link = Box::pin(self.open(conn, spawner, unused)).await.map_err(SendError::Connect)?;
        }
        on_send();
        // Other streams of HTTP/2 go on meanwhile.
        let response = match &mut *link {
            Link::Http2(sender) => {
                let response = sender.send_request(request);
                drop(link);
                response.await
            }
            Link::Http1(sender) => sender.send_request(request).await,
            Link::Closed | Link::Unused(_) => unreachable!("it has been opened"),
        };
        let had_answered = self.has_answered.fetch_or(response.is_ok(), Relaxed);
        response.map_err(if had_answered { SendError::Later } else { SendError::First })
    }

    async fn open(
        &self,
        conn: &Connection,
        spawner: &Spawner,
        before: Link,
    ) -> Result<Link, ConnectError> {
        // The server may have tired of waiting, as for a person's answer.
        if let Link::Unused(mut dialed) = before
            && dialed.stream.reader.is_open().await
        {
            return self.handshake(spawner, dialed.stream).await;
        }
        let protocol = if self.is_http2 { HTTP_2 } else { HTTP_1 };
        self.handshake(spawner, Dialed::new(conn, &self.to, vec![protocol.into()]).await?.stream)
            .await
    }

    async fn handshake(&self, spawner: &Spawner, stream: Stream) -> Result<Link, ConnectError> {
        let failed = |error| cannot_reach(&self.to.endpoint, &error);
        let stream = TokioIo::new(stream.joined());
        if self.is_http2 {
            let (sender, connection) = http2::Builder::new(spawner.clone())
                .initial_connection_window_size(limits::HTTP_2_WINDOW)
                .max_header_list_size(limits::HEAD_BYTES as u32)
                .handshake(stream)
                .await
                .map_err(failed)?;
            spawner.execute(connection);
            return Ok(Link::Http2(sender));
        }
        let (sender, connection) = http1::Builder::new()
            .preserve_header_case(true)
            .max_headers(limits::HEADERS)
            .max_header_size(limits::HEAD_BYTES)
            .handshake(stream)
            .await
            .map_err(failed)?;
        spawner.execute(connection.with_upgrades());
        Ok(Link::Http1(sender))
    }
}

impl Link {
    async fn is_ready(&mut self) -> bool {
        match self {
            Self::Closed | Self::Unused(_) => false,
            Self::Http1(sender) => sender.ready().await.is_ok(),
            Self::Http2(sender) => sender.ready().await.is_ok(),
        }
    }
}
