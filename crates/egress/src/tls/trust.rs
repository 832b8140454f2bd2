//! The certificates that the host trusts, and TLS to real servers checked against them.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use stockade_policy::network::Host;
use tokio_rustls::TlsConnector;

use super::{CertificateAuthority, crypto_provider, subject_name};
use crate::stream::Stream;

/// Gives the certificates that real servers are checked against, in DER.
pub type Roots = Arc<dyn Fn() -> Vec<Vec<u8>> + Send + Sync>;

/// The sandbox's CA, and the roots for real servers. Neither costs anything until it is needed.
pub struct TrustStore {
    roots: Option<Roots>,
    client: OnceLock<Option<ClientConfig>>,
    authority: OnceLock<Result<CertificateAuthority, rcgen::Error>>,
}

impl TrustStore {
    pub(crate) fn new(roots: Option<Roots>) -> Self {
        Self { roots, client: OnceLock::new(), authority: OnceLock::new() }
    }

    /// The sandbox's own CA, which is made on first need.
    pub(crate) fn authority(&self) -> io::Result<&CertificateAuthority> {
        let made = self.authority.get_or_init(CertificateAuthority::new).as_ref();
        made.map_err(|error| io::Error::other(error.to_string()))
    }

    /// That CA's certificate, in PEM.
    pub fn authority_certificate(&self) -> Result<&str, crate::Error> {
        Ok(&self.authority().map_err(crate::Error::during("make a CA"))?.certificate)
    }

    /// Offers the server `protocols`, and gives the one that it picked, if any.
    pub(crate) async fn connect(
        &self,
        stream: Stream,
        host: &Host,
        protocols: Vec<Vec<u8>>,
    ) -> io::Result<(Stream, Option<Vec<u8>>)> {
        let config = self.client.get_or_init(|| self.configure()).clone();
        let mut config =
            config.ok_or(io::Error::other("the host has no CA bundle; set SSL_CERT_FILE"))?;
        config.alpn_protocols = protocols;
        let name = ServerName::try_from(subject_name(host)).map_err(io::Error::other)?;
        let secured = TlsConnector::from(Arc::new(config)).connect(name, stream.joined()).await?;
        let picked = secured.get_ref().1.alpn_protocol().map(Vec::from);
        Ok((Stream::tls(secured), picked))
    }

    fn configure(&self) -> Option<ClientConfig> {
        let trusted = Vec::from_iter(self.roots.as_ref()?().into_iter().map(CertificateDer::from));
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let provider = crypto_provider();
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier = Verifier { chains: chains.build().ok()?, trusted };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .ok()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Some(config)
    }
}

/// The usual checks, but like OpenSSL it accepts a server whose own certificate is in the bundle.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // A self-signed certificate is marked as a CA's, which is faulted after its dates pass.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.trusted.iter().any(|trusted| trusted == leaf) =>
            {
                verify_server_name(&leaf.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
