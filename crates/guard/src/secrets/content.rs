//! Tells public keys and certificates from private keys.

use std::io::Read;
use std::path::Path;

use rustix::fs::OFlags;
use stockade_fs as confined;
use stockade_policy::secret_names::Certainty;

/// Several times the largest CA bundle.
const LIMIT: u64 = 2 << 20;

const PRIVATE_MARKS: &[&str] = &["PRIVATE KEY", "SECRET KEY", "SECRET-KEY", "PuTTY-User-Key-File"];

/// The PEM blocks that hold nothing secret.
const PUBLIC_BLOCKS: &[&str] = &[
    "CERTIFICATE",
    "CERTIFICATE REQUEST",
    "CRL",
    "PARAMETERS",
    "PKCS7",
    "PUBLIC KEY",
    "PUBLIC KEY BLOCK",
];

const PUBLIC_SSH_KEYS: &[&str] =
    &["ecdsa-sha2-", "sk-ecdsa-", "sk-ssh-", "ssh-dss ", "ssh-ed25519", "ssh-rsa"];

/// Whether the content bears the name out.
pub(super) fn confirms(path: &Path, certainty: Certainty) -> bool {
    if certainty == Certainty::Always {
        return true;
    }
    if certainty == Certainty::UnlessProgram {
        let mut start = [0; 4];
        let read = confined::open(path, OFlags::RDONLY)
            .and_then(|(mut file, _)| file.read_exact(&mut start));
        return read.is_err() || !matches!(&start, [b'#', b'!', ..] | b"\x7fELF");
    }
    let bytes = match confined::read(path, LIMIT) {
        Ok(bytes) => bytes,
        // A large `id_map.csv` is data. What is merely unreadable, a command could unlock.
        Err(error) => {
            return certainty == Certainty::UnlessPublic
                || error.kind() != std::io::ErrorKind::FileTooLarge;
        }
    };
    let text = String::from_utf8_lossy(&bytes);
    PRIVATE_MARKS.iter().any(|mark| text.contains(mark))
        || (certainty == Certainty::UnlessPublic && !is_public(&text))
}

fn is_public(text: &str) -> bool {
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut labels = lines().filter_map(|line| line.strip_prefix("-----BEGIN ")).peekable();
    if labels.peek().is_some() {
        return labels.all(|label| {
            PUBLIC_BLOCKS.iter().any(|block| label.trim_end_matches('-').ends_with(block))
        });
    }
    lines().next().is_some()
        && lines().all(|line| PUBLIC_SSH_KEYS.iter().any(|kind| line.starts_with(kind)))
}
