//! The sandbox's own certificate authority. Its key exists only in this process's memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use stockade_fs::lock;
use stockade_policy::network::Host;

use super::{crypto_provider, subject_name};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Hosts whose certificates are kept. Only a wildcard can reach it.
const KEPT: usize = 256;

pub struct CertificateAuthority {
    issuer: Issuer<'static, KeyPair>,
    /// In PEM.
    pub certificate: String,
    servers: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

impl CertificateAuthority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let key = key()?;
        let mut params = params(Vec::new(), "Stockade sandbox CA")?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { issuer: Issuer::new(params, key), certificate, servers: Mutex::default() })
    }

    pub(super) fn server(
        &self,
        host: &Host,
    ) -> Result<Arc<ServerConfig>, Box<dyn std::error::Error + Send + Sync>> {
        let mut servers = lock(&self.servers);
        if let Some(config) = servers.get(host) {
            return Ok(Arc::clone(config));
        }
        let key = key()?;
        let mut params = params(vec![subject_name(host)], "Stockade sandbox")?;
        // Python's strict checking wants all of these.
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        if servers.len() >= KEPT {
            servers.clear();
        }
        Ok(Arc::clone(servers.entry(host.clone()).or_insert(Arc::new(config))))
    }
}

/// The default curve, P-384, would add over a millisecond to a start.
fn key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(names: Vec<String>, subject: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + 365 * DAY).into();
    Ok(params)
}
