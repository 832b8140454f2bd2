//! Takes one of hyper's requests through the checks, to the server and back.

use std::error::Error;
use std::sync::{Arc, Mutex};

use http_body_util::{Either, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, EXPECT, HOST, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Uri, Version};
use stockade_fs::lock;

use super::body::{Redacted, RequestBody, ResponseBody, redacted_fields};
use super::tasks::Spawner;
use super::upstream::{SendError, Upstream};
use crate::codec::http::{self, Fields};
use crate::proxy::http::{HttpError, Screened, screen_fixed};
use crate::secret::Frames;
use crate::state::Connection;

type Answer = Response<Either<Redacted, Full<Bytes>>>;
type Failure = Box<dyn Error + Send + Sync>;

pub struct Forwarder {
    conn: Arc<Connection>,
    pub upstream: Upstream,
    spawner: Spawner,
    /// The client's and the server's side, once the server has switched protocols.
    pub upgrade: Mutex<Option<((OnUpgrade, OnUpgrade), Screened)>>,
}

impl Forwarder {
    pub fn new(conn: Arc<Connection>, upstream: Upstream, spawner: Spawner) -> Self {
        Self { conn, upstream, spawner, upgrade: Mutex::default() }
    }

    /// An error ends the connection, or with HTTP/2 the stream.
    pub async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Answer, Failure> {
        let (mut parts, body) = request.into_parts();
        let client = parts.extensions.remove::<OnUpgrade>();
        let has_body = !body.is_end_stream() && body.size_hint().exact() != Some(0);
        let body = RequestBody::new(body, self.spawner.clone());
        let screened = match self.screen(&mut parts, has_body).await {
            Ok(screened) => screened,
            Err(error) => {
                if parts.headers.contains_key(EXPECT) {
                    body.decline();
                }
                return own_answer(error);
            }
        };
        let request = Request::from_parts(parts, body);
        let record = || screened.record(&self.conn.shared);
        match self.upstream.send((&self.conn, &self.spawner), request, record).await {
            Ok(response) => {
                let mut response = response.map(ResponseBody::new);
                // At such a status curl ends its upload short of the length that it declared. That
                // resets the stream, and with it whatever part of the answer has not left yet.
                if self.upstream.is_http2 && has_body && response.status().as_u16() >= 300 {
                    response.body_mut().read_ahead().await;
                }
                self.pass_on(response, screened, client)
            }
            Err(SendError::Connect(error)) => own_answer(error.into()),
            Err(SendError::First(error)) => {
                let server = &self.upstream.to.endpoint;
                own_answer(HttpError::new(502, format_args!("{server} did not answer: {error}")))
            }
            Err(SendError::Later(error)) if was_not_processed(&error) => {
                Err(h2::Error::from(h2::Reason::REFUSED_STREAM).into())
            }
            Err(SendError::Later(error)) => Err(error.into()),
        }
    }

    /// Checks the request, and leaves in `parts` the fields that are to be sent.
    async fn screen(&self, parts: &mut Parts, has_body: bool) -> Result<Screened, HttpError> {
        let Upstream { to, is_http2, .. } = &self.upstream;
        let fields =
            parts.headers.iter().map(|(name, it)| (name.as_str().into(), it.as_bytes().into()));
        let mut request = http::Request {
            method: parts.method.to_string(),
            target: parts.uri.to_string(),
            version: u8::from(parts.version != Version::HTTP_10),
            fields: Fields(fields.collect()),
        };
        if *is_http2 {
            request.target =
                parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
            request
                .fields
                .0
                .extend(parts.uri.authority().map(|it| ("host".into(), it.as_str().into())));
        }
        let screened = screen_fixed(&self.conn, &mut request, to, has_body).await?;
        let invalid = |error: hyper::http::Error| HttpError::new(400, error);
        let field = |(name, value): (String, Vec<u8>)| {
            Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?))
        };
        parts.headers =
            request.fields.0.into_iter().map(field).collect::<Result<_, _>>().map_err(invalid)?;
        if *is_http2 {
            parts.headers.remove(HOST);
            let uri = Uri::builder().scheme(if to.tls { "https" } else { "http" });
            parts.uri = uri
                .authority(to.authority())
                .path_and_query(request.target)
                .build()
                .map_err(invalid)?;
        }
        Ok(screened)
    }

    fn pass_on(
        &self,
        response: Response<ResponseBody>,
        mut screened: Screened,
        client: Option<OnUpgrade>,
    ) -> Result<Answer, Failure> {
        let (mut parts, body) = response.into_parts();
        let encodings =
            [CONTENT_ENCODING.as_str(), "grpc-encoding"].map(|it| parts.headers.get_all(it));
        let is_encoded =
            encodings.iter().flatten().any(|it| !it.as_bytes().eq_ignore_ascii_case(b"identity"));
        if let Some(why) =
            screened.objection(parts.status.as_u16(), is_encoded && !body.is_end_stream())
        {
            return own_answer(HttpError::withheld(why));
        }
        let redactor = &mut screened.redactor;
        if !redactor.is_empty() {
            parts.headers = redacted_fields(&parts.headers, redactor);
            if let Some(reason) = parts.extensions.remove::<ReasonPhrase>() {
                parts.extensions.insert(ReasonPhrase::try_from(redactor.whole(reason.as_bytes()))?);
            }
            if parts
                .headers
                .get(CONTENT_TYPE)
                .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
            {
                redactor.follow(Frames::grpc());
            }
        }
        if parts.status == StatusCode::SWITCHING_PROTOCOLS {
            let sides = client.zip(parts.extensions.remove()).ok_or("it can't be upgraded")?;
            *lock(&self.upgrade) = Some((sides, screened));
            return Ok(Response::from_parts(parts, Either::Right(Full::default())));
        }
        Ok(Response::from_parts(parts, Either::Left(Redacted::new(body, screened.redactor))))
    }
}

fn own_answer(HttpError { status, text }: HttpError) -> Result<Answer, Failure> {
    let response = Response::builder().status(status).header(CONTENT_TYPE, "text/plain");
    let body = Either::Right(Full::from(format!("{text}\n")));
    Ok(response.extension(ReasonPhrase::try_from(text)?).body(body)?)
}

/// Whether the request was never sent, or the server has said that it is leaving without it.
fn was_not_processed(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
    error.is_canceled()
        || cause.is_some_and(|it| it.is_go_away() && it.reason() == Some(h2::Reason::NO_ERROR))
}
