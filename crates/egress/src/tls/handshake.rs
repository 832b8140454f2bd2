//! A client's TLS handshake, paused after its hello while the real server is asked.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use stockade_policy::network::Host;
use tokio::io::Join;
use tokio_rustls::{LazyConfigAcceptor, StartHandshake};

use super::{CertificateAuthority, HTTP_1, HTTP_2};
use crate::stream::{Reader, Stream, Writer};

pub struct Handshake(StartHandshake<Join<Reader, Writer>>);

impl Handshake {
    pub async fn begin(client: Stream) -> io::Result<Self> {
        LazyConfigAcceptor::new(Default::default(), client.joined()).await.map(Self)
    }

    pub fn server_name(&self) -> Option<Host> {
        self.0.client_hello().server_name()?.parse().ok()
    }

    /// Those of `protocols` that the client offers.
    pub fn offered(&self, protocols: &[&[u8]]) -> Vec<Vec<u8>> {
        let hello = self.0.client_hello();
        let is_offered =
            |protocol: &&[u8]| hello.alpn().into_iter().flatten().any(|it| it == *protocol);
        protocols.iter().copied().filter(is_offered).map(Vec::from).collect()
    }

    /// Answers as `host`.
    pub async fn finish(
        self,
        authority: &CertificateAuthority,
        host: &Host,
        is_http2: bool,
    ) -> io::Result<Stream> {
        let mut config = ServerConfig::clone(&*authority.server(host).map_err(io::Error::other)?);
        config.alpn_protocols = match is_http2 {
            true => vec![HTTP_2.into()],
            false => vec![HTTP_1.into(), b"http/1.0".into()],
        };
        Ok(Stream::tls(self.0.into_stream(Arc::new(config)).await?))
    }
}
