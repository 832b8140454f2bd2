//! Bodies on their way through hyper.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::HeaderValue;
use hyper::rt::Executor;
use stockade_policy::network::overrides::is_override;
use tokio::time::timeout;

use super::tasks::Spawner;
use crate::limits;
use crate::secret::Redactor;

/// A request's body. If it is dropped unread, as after a refusal or a server's early answer, the
/// rest is discarded: many clients read no response until they have sent it all.
pub struct RequestBody {
    body: Option<Incoming>,
    spawner: Spawner,
}

impl RequestBody {
    pub fn new(body: Incoming, spawner: Spawner) -> Self {
        Self { body: Some(body), spawner }
    }

    /// For a client that waits to be asked for its body.
    pub fn decline(mut self) {
        self.body = None;
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some(body) = &mut self.get_mut().body else { return Poll::Ready(None) };
        Pin::new(body).poll_frame(context).map_ok(|mut frame| {
            if let Some(trailers) = frame.trailers_mut() {
                let kept = trailers.iter().filter(|(name, _)| !is_override(name.as_str()));
                *trailers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            }
            frame
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream()) {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            self.spawner.execute(async { timeout(limits::HEAD_TIME, discard).await });
        }
    }
}

/// A response's body, of which the start may have been read already.
pub struct ResponseBody {
    ahead: VecDeque<hyper::Result<Frame<Bytes>>>,
    rest: Incoming,
}

impl ResponseBody {
    pub fn new(rest: Incoming) -> Self {
        Self { ahead: VecDeque::new(), rest }
    }

    /// Waits for the end of a short body, so that all of it leaves with its head.
    pub async fn read_ahead(&mut self) {
        let read = async {
            let mut size = 0;
            while size < limits::HEAD_BYTES
                && !matches!(self.ahead.back(), Some(Err(_)))
                && let Some(frame) = self.rest.frame().await
            {
                size += frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len).max(1);
                self.ahead.push_back(frame);
            }
        };
        let _ = timeout(limits::ERROR_BODY_TIME, read).await;
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { ahead, rest } = self.get_mut();
        match ahead.pop_front() {
            None => Pin::new(rest).poll_frame(context),
            frame => Poll::Ready(frame),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty() && self.rest.is_end_stream()
    }
}

/// A response's body, with its secrets blanked.
pub struct Redacted {
    body: ResponseBody,
    redactor: Redactor,
    /// Set once the data has ended, to what comes last.
    last: Option<Option<Frame<Bytes>>>,
}

impl Redacted {
    pub fn new(body: ResponseBody, redactor: Redactor) -> Self {
        Self { body, redactor, last: None }
    }
}

impl Body for Redacted {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, redactor, last } = self.get_mut();
        if redactor.is_empty() {
            return Pin::new(body).poll_frame(context);
        }
        loop {
            if let Some(last) = last {
                return Poll::Ready(last.take().map(Ok));
            }
            let frame = ready!(Pin::new(&mut *body).poll_frame(context)).transpose()?;
            let data = match frame.map(Frame::into_data) {
                Some(Ok(data)) => redactor.pass(&data),
                end => {
                    let trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                    *last =
                        Some(trailers.map(|it| Frame::trailers(redacted_fields(&it, redactor))));
                    redactor.finish()
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data.into()))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.last {
            Some(last) => last.is_none(),
            None => self.body.is_end_stream() && !self.redactor.holds_back(),
        }
    }
}

/// A field with a secret in its name is left out.
pub fn redacted_fields(fields: &HeaderMap, redactor: &Redactor) -> HeaderMap {
    let named = fields.iter().filter(|(name, _)| !redactor.is_in_name(name.as_str()));
    let blanked = |value: &HeaderValue| HeaderValue::from_bytes(&redactor.whole(value.as_bytes()));
    named.filter_map(|(name, value)| Some((name.clone(), blanked(value).ok()?))).collect()
}
