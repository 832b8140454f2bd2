//! A target for `fuzz/run`.

use super::body::{self, Framing};
use super::destination::{split_url, tidy};
use super::{Request, Response};
use crate::bounds;
use crate::fuzz::converse;
use crate::secret::Redactor;
use crate::wire::Wire;

/// A request or a response ends at the same byte however it is cut. What is passed on is one
/// message, which would be passed on again unchanged.
pub fn http(input: &[u8]) {
    let is_response = input.starts_with(b"HTTP/");
    let pass = |input, cut| {
        converse(input, cut, async |wire| {
            if is_response {
                response(wire).await?
            } else {
                request(wire).await?
            }
            while wire.source.fill().await.ok()? {}
            Some(wire.source.ahead().len())
        })
    };
    let (left, sent) = pass(input, 0);
    assert_eq!(pass(input, input.len() * 3 / 4).0, left);
    if left.is_some() {
        assert_eq!(pass(&sent, 0), (Some(0), sent.clone()));
    }
}

async fn request(wire: &mut Wire) -> Option<()> {
    let mut request = Request::read(&mut wire.source).await.ok()?;
    let framing = Framing::of_request(&request.fields, request.version).ok()?;
    let (to, path) = split_url(&request.target).ok()?;
    tidy(&mut request, &to, framing);
    assert!(request.fields.values("host").eq([to.authority().as_bytes()]));
    assert_eq!(Framing::of_request(&request.fields, request.version).ok(), Some(framing));
    request.target = format!("http{}://{}{path}", if to.tls { "s" } else { "" }, to.authority());
    assert!(split_url(&request.target).is_ok_and(|again| again == (to, path)));
    // `Host` may be the field too many.
    (request.fields.0.len() <= bounds::HEADERS).then_some(())?;
    wire.sink.send(&request.bytes()).await.ok()?;
    body::forward(&mut wire.source, &mut wire.sink, framing, &mut Redactor::default()).await.ok()
}

async fn response(wire: &mut Wire) -> Option<()> {
    let response = Response::read(&mut wire.source).await.ok()?;
    let framing = Framing::of_response(&response, "GET").ok()?;
    wire.sink.send(&response.bytes()).await.ok()?;
    body::forward(&mut wire.source, &mut wire.sink, framing, &mut Redactor::default()).await.ok()
}
