//! Both ends of an intercepted TLS connection: the client's and the real server's.

mod authority;
mod handshake;
mod trust;

use stockade_policy::network::Host;

pub use authority::CertificateAuthority;
pub use handshake::Handshake;
pub use trust::{Roots, TrustStore};

/// The names of protocols, as TLS negotiates them.
pub const HTTP_1: &[u8] = b"http/1.1";
pub const HTTP_2: &[u8] = b"h2";

/// As certificates spell it: an IPv6 address has no brackets.
fn subject_name(host: &Host) -> String {
    host.address().map_or_else(|| host.to_string(), |address| address.to_string())
}

/// `ring` is small and links statically with ease. rustls deprecates it for having no post-quantum
/// key exchange, which affects only the connections that end here.
#[allow(deprecated)]
pub fn crypto_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
