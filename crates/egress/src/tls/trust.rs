//! The certificates that the host trusts, and TLS to real servers checked against them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use memchr::memmem::{Finder, find_iter};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use stockade_policy::CA_FILE_VARIABLES;
use stockade_policy::network::Host;
use tokio_rustls::TlsConnector;

use super::{CertificateAuthority, crypto_provider, subject_name};
use crate::stream::Stream;

/// Where each system keeps its bundle.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub struct TrustStore {
    named: Vec<PathBuf>,
    /// Read once and before the command starts, where there are secrets, since a bundle may lie
    /// where the command can write.
    certificates: OnceLock<String>,
    client: OnceLock<Option<ClientConfig>>,
    authority: OnceLock<Result<CertificateAuthority, rcgen::Error>>,
}

impl TrustStore {
    pub fn new(variables: &BTreeMap<String, String>) -> Self {
        let named = CA_FILE_VARIABLES.iter().filter_map(|&name| variables.get(name));
        let named = named.map(PathBuf::from).collect();
        Self {
            named,
            certificates: OnceLock::new(),
            client: OnceLock::new(),
            authority: OnceLock::new(),
        }
    }

    /// The sandbox's own CA, which is made on first need.
    pub fn authority(&self) -> io::Result<&CertificateAuthority> {
        let made = self.authority.get_or_init(CertificateAuthority::new).as_ref();
        made.map_err(|error| io::Error::other(error.to_string()))
    }

    /// The certificates in the system's bundle and in those that the user's variables name, in PEM.
    /// Anything else in those files, such as a key, is left out.
    pub fn certificates(&self) -> &str {
        self.certificates.get_or_init(|| {
            let system = SYSTEM_BUNDLES.iter().map(PathBuf::from).find(|path| path.exists());
            let paths: BTreeSet<_> = self.named.iter().cloned().chain(system).collect();
            let files = paths.iter().filter(|path| path.is_file());
            let (mut all, end) = (String::new(), Finder::new("-----END CERTIFICATE-----"));
            for text in files.filter_map(|path| std::fs::read(path).ok()) {
                all.reserve(text.len());
                for start in find_iter(&text, "-----BEGIN CERTIFICATE-----") {
                    let length = end.find(&text[start..]).map(|at| at + end.needle().len());
                    if let Some(Ok(pem)) = length.map(|it| str::from_utf8(&text[start..][..it])) {
                        all.extend([pem, "\n"]);
                    }
                }
            }
            all
        })
    }

    /// Offers the server `protocols`, and gives the one that it picked, if any.
    pub async fn connect(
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
        let trusted: Vec<_> =
            CertificateDer::pem_slice_iter(self.certificates().as_bytes()).flatten().collect();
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
