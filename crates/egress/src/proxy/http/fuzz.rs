//! A target for `fuzz/run`.

use super::body::{self, Framing};
use super::destination::{normalize, split_url};
use crate::codec::http::{Request, Response};
use crate::limits;
use crate::secret::Redactor;
use crate::stream::Stream;
use crate::stream::in_memory::run_with_input;

/// A request or a response ends at the same byte however it is cut. What is passed on is one
/// message, which would be passed on again unchanged.
pub fn http(input: &[u8]) {
    let is_response = input.starts_with(b"HTTP/");
    let pass = |input, cut| {
        run_with_input(input, cut, async |stream| {
            if is_response {
                response(stream).await?
            } else {
                request(stream).await?
            }
            while stream.reader.fill().await.ok()? {}
            Some(stream.reader.ahead().len())
        })
    };
    let (left, sent) = pass(input, 0);
    assert_eq!(pass(input, input.len() * 3 / 4).0, left);
    if left.is_some() {
        assert_eq!(pass(&sent, 0), (Some(0), sent.clone()));
    }
}

async fn request(stream: &mut Stream) -> Option<()> {
    let mut request = Request::read(&mut stream.reader).await.ok()?;
    let framing = Framing::of_request(&request.fields, request.version).ok()?;
    let (to, path) = split_url(&request.target).ok()?;
    normalize(&mut request, &to, framing);
    assert!(request.fields.values("host").eq([to.authority().as_bytes()]));
    assert_eq!(Framing::of_request(&request.fields, request.version).ok(), Some(framing));
    request.target = format!("http{}://{}{path}", if to.tls { "s" } else { "" }, to.authority());
    assert!(split_url(&request.target).is_ok_and(|again| again == (to, path)));
    // `Host` may be the field too many.
    (request.fields.0.len() <= limits::HEADERS).then_some(())?;
    forward(stream, &request.bytes(), framing).await
}

async fn response(stream: &mut Stream) -> Option<()> {
    let response = Response::read(&mut stream.reader).await.ok()?;
    let framing = Framing::of_response(&response, "GET").ok()?;
    forward(stream, &response.bytes(), framing).await
}

async fn forward(stream: &mut Stream, head: &[u8], framing: Framing) -> Option<()> {
    let Stream { reader, writer } = stream;
    writer.send(head).await.ok()?;
    body::forward(reader, writer, framing, &mut Redactor::default()).await.ok()
}
