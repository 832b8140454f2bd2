//! Bodies on their way through hyper.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body_util::BodyExt;
use http_body_util::combinators::MapFrame;
use hyper::HeaderMap;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::HeaderValue;

use crate::proxy::http::overrides::is_override;
use crate::secret::Redactor;

pub type RequestBody = MapFrame<Incoming, fn(Frame<Bytes>) -> Frame<Bytes>>;

pub fn request_body(body: Incoming) -> RequestBody {
    body.map_frame(|mut frame| {
        if let Some(trailers) = frame.trailers_mut() {
            let kept = trailers.iter().filter(|(name, _)| !is_override(name.as_str()));
            *trailers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        frame
    })
}

/// A response's body, with its secrets blanked.
pub struct Redacted {
    body: Incoming,
    redactor: Redactor,
    /// Set once the data has ended, to what comes last.
    last: Option<Option<Frame<Bytes>>>,
}

impl Redacted {
    pub fn new(body: Incoming, redactor: Redactor) -> Self {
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
