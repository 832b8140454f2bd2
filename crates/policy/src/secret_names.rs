//! Which file names are secrets, and which folders hold installed dependencies.

/// How far a name settles the question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    /// The name is enough.
    Always,
    /// A secret unless the content is plainly a certificate or a public key.
    UnlessPublic,
    /// A secret unless it is a script or an executable.
    UnlessProgram,
    /// A secret only if the content holds a private key.
    IfPrivate,
}

/// A match in the list of secret names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SecretName {
    /// The list's entry, as rules quote it.
    pub pattern: &'static str,
    /// Whether the content has a say.
    pub certainty: Certainty,
}

const EXACT: &[&str] =
    &[".env", ".git-credentials", ".netrc", ".npmrc", ".pgpass", ".pypirc", "_netrc", "auth.json"];

const KEY_FILES: &[&str] = &["*.key", "*.p12", "*.pem", "*.pfx", "*.ppk"];

const SSH_KEYS: &[&str] =
    &["id_dsa", "id_ecdsa", "id_ed25519", "id_ed448", "id_mldsa", "id_rsa", "id_xmss"];

/// Words that mark a file as one to copy and fill in.
const TEMPLATE_WORDS: &[&str] =
    &["defaults", "dist", "example", "examples", "sample", "schema", "template", "tmpl", "tpl"];

/// Words in the names of key files that are usually public.
const PUBLIC_WORDS: &[&str] =
    &["cacert", "cacerts", "fullchain", "pub", "pubkey", "public", "roots"];

/// What people and editors add to the name of a copy.
const COPY_ENDINGS: &[&str] =
    &["~", "#", " copy", " (copy)", ".backup", ".bak", ".copy", ".old", ".orig", ".save", ".swp"];

const CA_BUNDLES: &[&str] = &["ca-bundle.pem", "ca-certificates.pem", "tls-ca-bundle.pem"];

const DATA_EXTENSIONS: &[&str] =
    &["cfg", "conf", "csv", "db", "ini", "json", "properties", "toml", "txt", "xml", "yaml", "yml"];

const SOURCE_EXTENSIONS: &[&str] = &[
    "c", "cc", "cjs", "cpp", "cs", "go", "h", "html", "java", "js", "jsx", "kt", "md", "mjs", "o",
    "php", "py", "pyc", "rb", "rs", "rst", "swift", "ts", "tsx",
];

/// Runs of folder names below which everything was installed by a package manager.
pub const DEPENDENCY_FOLDERS: &[&[&str]] = &[
    &["node_modules"],
    &["bower_components"],
    &[".pnpm-store"],
    &[".yarn", "cache"],
    &[".yarn", "unplugged"],
    &["site-packages"],
    &["dist-packages"],
    &["__pypackages__"],
    &[".venv"],
    &["venv", "lib"],
    &[".tox"],
    &[".nox"],
    &[".cargo", "registry"],
    &[".cargo", "git"],
    &["pkg", "mod"],
    &["vendor", "bundle"],
    &[".m2", "repository"],
    &[".gradle", "caches"],
    &[".terraform", "modules"],
    &["Pods"],
];

/// `vendor` is a common name, so it counts only with one of these in it or in the package's folder.
pub const VENDOR_MARKERS: &[&str] = &["modules.txt", "autoload.php", ".cargo-checksum.json"];

/// This file's text. A cache of name matches is keyed by its hash, so a change here discards it.
pub const SOURCE: &str = include_str!("secret_names.rs");

/// Whether a file called `name` is a secret. Case is ignored, as some file systems ignore it.
pub fn secret_name(name: &[u8]) -> Option<SecretName> {
    let mut buffer = [0; 255];
    let lower = buffer.get_mut(..name.len())?;
    lower.copy_from_slice(name);
    lower.make_ascii_lowercase();
    let (pattern, certainty) = classify(lower).or_else(|| classify(original_of(lower)?))?;
    if !is_template(lower) {
        return Some(SecretName { pattern, certainty });
    }
    // `example.com.key` is no template, so a key's name is excused only by its content.
    matches!(certainty, Certainty::UnlessPublic | Certainty::IfPrivate)
        .then_some(SecretName { pattern, certainty: template_key(lower, certainty) })
}

/// Whether `name` is that of a file to copy and fill in, such as `.env.example`.
pub fn is_template(name: &[u8]) -> bool {
    has_word(name, TEMPLATE_WORDS)
}

/// The name of the file that this one is a copy of.
fn original_of(name: &[u8]) -> Option<&[u8]> {
    let original = COPY_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending.as_bytes()))?;
    Some(original.strip_prefix(b"#").unwrap_or(original))
}

fn template_key(name: &[u8], certainty: Certainty) -> Certainty {
    let last = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    if listed(TEMPLATE_WORDS, last) { Certainty::IfPrivate } else { certainty }
}

fn classify(name: &[u8]) -> Option<(&'static str, Certainty)> {
    if let Some(exact) = EXACT.iter().find(|exact| exact.as_bytes() == name) {
        return Some((exact, Certainty::Always));
    }
    let (stem, extension) = match name.iter().rposition(|&byte| byte == b'.') {
        Some(dot) if dot > 0 => (&name[..dot], &name[dot + 1..]),
        _ => (name, &name[..0]),
    };
    if let Some(pattern) = KEY_FILES.iter().find(|pattern| &pattern.as_bytes()[2..] == extension) {
        let public = has_word(stem, PUBLIC_WORDS) || listed(CA_BUNDLES, name);
        return Some((
            pattern,
            if public { Certainty::IfPrivate } else { Certainty::UnlessPublic },
        ));
    }
    if extension == b"env"
        || matches!(name.strip_prefix(b".env"), Some([b'.' | b'-' | b'_' | b'~', ..]))
    {
        return (!listed(SOURCE_EXTENSIONS, extension)).then_some((".env", Certainty::Always));
    }
    if name.starts_with(b"id_") && !listed(SOURCE_EXTENSIONS, extension) {
        let known =
            extension != b"pub" && SSH_KEYS.iter().any(|key| name.starts_with(key.as_bytes()));
        return Some(("id_*", if known { Certainty::UnlessPublic } else { Certainty::IfPrivate }));
    }
    let is_data = listed(DATA_EXTENSIONS, extension) || extension.is_empty();
    if !is_data || !has_word(stem, &["credentials"]) {
        return None;
    }
    // `bin/credentials` may be a program, and `test_credentials` a built test.
    Some((
        "credentials",
        if extension.is_empty() { Certainty::UnlessProgram } else { Certainty::Always },
    ))
}

fn listed(list: &[&str], word: &[u8]) -> bool {
    list.iter().any(|entry| entry.as_bytes() == word)
}

fn has_word(name: &[u8], words: &[&str]) -> bool {
    name.split(|byte| b".-_".contains(byte)).any(|word| listed(words, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_of_secret_names_match() {
        let names = ".env .ENV .env.local .env-prod prod.env a.pem example.com.key id_ed25519_sk id_rsa.bak \
                     credentials credentials.json .credentials.json gcp-credentials.json auth.json .npmrc \
                     credentials.prod.json aws_credentials credentials.json.bak a.key.old #.env# .npmrc~";
        for name in names.split(' ') {
            let found = secret_name(name.as_bytes());
            assert!(found.is_some_and(|found| found.certainty != Certainty::IfPrivate), "{name}");
        }
    }

    #[test]
    fn templates_and_source_files_do_not_match() {
        let names = ".env.example .env.local.sample example.env .envrc .env.d.ts env.py credentials.py \
                     credentials.rs id_generator.py id_rsa.go keyboard monkey auth.js";
        for name in names.split(' ') {
            assert_eq!(secret_name(name.as_bytes()), None, "{name}");
        }
    }
}
