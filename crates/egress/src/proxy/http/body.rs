//! Finds where a message's body ends (RFC 9112, section 6), and passes it on.

use std::io;

use stockade_policy::network::overrides::is_override;

use crate::codec::http::{self, Fields, Response};
use crate::error::malformed;
use crate::secret::Redactor;
use crate::stream::{Reader, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

impl Framing {
    pub fn of_request(fields: &Fields, version: u8) -> io::Result<Self> {
        Ok(Self::declared(fields, version)?.unwrap_or(Self::Length(0)))
    }

    pub fn of_response(response: &Response, method: &str) -> io::Result<Self> {
        if method == "HEAD" || matches!(response.status, 100..200 | 204 | 304) {
            return Ok(Self::Length(0));
        }
        Ok(Self::declared(&response.fields, response.version)?.unwrap_or(Self::UntilClose))
    }

    /// Refuses whatever two readers could take differently.
    fn declared(fields: &Fields, version: u8) -> io::Result<Option<Self>> {
        let mut lengths = fields.list("content-length");
        lengths.dedup();
        match (&fields.list("transfer-encoding")[..], &lengths[..]) {
            ([], []) => Ok(None),
            ([_, ..], _) if version == 0 => Err(malformed("HTTP/1.0 has no chunks")),
            ([coding], []) if coding == "chunked" => Ok(Some(Self::Chunked)),
            ([], [length]) if !length.starts_with('+') => {
                length.parse().map(|n| Some(Self::Length(n))).map_err(|_| unclear())
            }
            _ => Err(unclear()),
        }
    }
}

fn unclear() -> io::Error {
    malformed("the length of the body is unclear")
}

/// Passes a body on as it comes.
pub async fn forward(
    reader: &mut Reader,
    writer: &mut Writer,
    framing: Framing,
    redactor: &mut Redactor,
) -> io::Result<()> {
    let mut left = match framing {
        Framing::Chunked => return forward_chunks(reader, writer, redactor).await,
        Framing::Length(length) => length,
        Framing::UntilClose => u64::MAX,
    };
    if redactor.is_empty() {
        left -= reader.copy(writer, left).await?;
    } else {
        while let Some(piece) = next_piece(reader, &mut left).await? {
            writer.send(&redactor.pass(&piece)).await?;
        }
        writer.send(&redactor.finish()).await?;
    }
    if left == 0 || framing == Framing::UntilClose { Ok(()) } else { Err(cut_short()) }
}

async fn forward_chunks(
    reader: &mut Reader,
    writer: &mut Writer,
    redactor: &mut Redactor,
) -> io::Result<()> {
    let size = |bytes: &[u8]| match httparse::parse_chunk_size(bytes) {
        // The parser takes a line with no digit for the last chunk.
        Ok(httparse::Status::Complete(size)) if bytes[0].is_ascii_hexdigit() => Ok(Some(size)),
        Ok(httparse::Status::Partial) => Ok(None),
        _ => Err(httparse::Error::Token),
    };
    while let mut left @ 1.. = http::read(reader, size).await? {
        while let Some(piece) = next_piece(reader, &mut left).await? {
            writer.send(&chunk(&redactor.pass(&piece))).await?;
        }
        if left > 0 || reader.exactly(2).await? != b"\r\n" {
            return Err(cut_short());
        }
    }
    let mut trailers = Fields::read_trailers(reader).await?;
    trailers.0.retain(|field| !is_override(&field.0));
    let trailers = trailers.after("0\r\n".into());
    writer.send(&[chunk(&redactor.finish()), redactor.whole(&trailers)].concat()).await
}

async fn next_piece(reader: &mut Reader, left: &mut u64) -> io::Result<Option<Vec<u8>>> {
    if *left == 0 || (reader.ahead().is_empty() && !reader.fill().await?) {
        return Ok(None);
    }
    let piece = reader.take(usize::try_from(*left).unwrap_or(usize::MAX));
    *left -= piece.len() as u64;
    Ok(Some(piece))
}

/// Nothing for no data, since an empty chunk ends the body.
fn chunk(data: &[u8]) -> Vec<u8> {
    match data.len() {
        0 => Vec::new(),
        length => [format!("{length:x}\r\n").as_bytes(), data, b"\r\n"].concat(),
    }
}

fn cut_short() -> io::Error {
    malformed("the body was cut short")
}
