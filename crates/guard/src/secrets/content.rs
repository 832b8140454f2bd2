//! Whether a file's content bears its name out.

use std::path::Path;

use stockade_policy::redact::{Known, redact};
use stockade_policy::secret_names::{Certainty, SecretName};

use super::harmless::{is_harmless_code, is_harmless_data};
use crate::private_keys;

/// Several times the largest CA bundle.
const LIMIT: u64 = 2 << 20;

const PRIVATE_LABELS: &[&str] = &["PRIVATE KEY", "SECRET KEY", "SECRET-KEY", "PuTTY-User-Key-File"];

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

pub(crate) fn confirms(path: &Path, name: SecretName) -> bool {
    let certainty = name.certainty;
    if certainty == Certainty::Always {
        return true;
    }
    let start =
        || stockade_fs::CheckedPath::new(path).read(0, 4).map(|it| it.0).unwrap_or_default();
    if certainty == Certainty::UnlessProgram {
        return !matches!(&start()[..], [b'#', b'!', ..] | b"\x7fELF")
            || private_keys::is_in_file(path);
    }
    // Keynote's presentations are ZIP archives.
    if name.pattern == "*.key" && start() == b"PK\x03\x04" {
        return false;
    }
    let bytes = match stockade_fs::read(path, LIMIT) {
        Ok(bytes) => bytes,
        // A large `id_map.csv` is data. What is merely unreadable, a command could unlock.
        Err(error) => {
            return certainty != Certainty::IfPrivate
                || error.kind() != std::io::ErrorKind::FileTooLarge;
        }
    };
    let text = String::from_utf8_lossy(&bytes);
    let has_label = || PRIVATE_LABELS.iter().any(|label| text.contains(label));
    let is_clean =
        |syntax| redact(&bytes, syntax, Known::default()).is_some_and(|it| !it.lacks_any);
    private_keys::is_in(path, &bytes)
        || match certainty {
            Certainty::UnlessPublic => has_label() || !is_public(&text),
            Certainty::UnlessHarmless => !is_harmless_data(path, &text),
            Certainty::UnlessCode => !is_harmless_code(&text),
            Certainty::UnlessClean => !name.syntax.is_some_and(is_clean),
            _ => name != private_keys::BY_CONTENT && has_label(),
        }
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
