//! A target for `fuzz/run`.

use super::keystore::{self, KeyStore};
use super::pem;

/// The copy of a bundle has its certificates and no key that follows them. What is read of a key
/// store is read again from the one that is written.
pub fn trust_store(input: &[u8]) {
    let key = b"\n-----BEGIN PRIVATE KEY-----\n\xff\xfe\n-----END PRIVATE KEY-----\n";
    let mut bundle = [input, key].concat();
    pem::blank_all_else(&mut bundle);
    assert_eq!(pem::decode(&bundle), pem::decode(input));
    assert!(bundle[input.len()..].trim_ascii().is_empty());

    let Some(store) = KeyStore::parse(input, "changeit") else { return };
    let written = keystore::write(store.certificates.iter().map(|it| &it[..]));
    let again = KeyStore::parse(&written, "");
    // Nothing checks that a certificate in JKS is DER.
    assert!(input[0] == 0xfe || again.is_some_and(|it| it.owned() == store.owned()));
}
