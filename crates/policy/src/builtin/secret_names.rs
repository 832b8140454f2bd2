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
    /// A secret unless all its values are plainly harmless, as a translation's are.
    UnlessHarmless,
    /// A secret unless it is source code that assigns no credential.
    UnlessCode,
    /// A secret unless its copy without secrets would lack nothing.
    UnlessClean,
    /// A secret only if the content holds a private key.
    IfPrivate,
}

/// The layout of a file of which a copy without secrets can be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `NAME=VALUE`.
    Dotenv,
    /// The same, among direnv's commands.
    Envrc,
    /// npm's `key=value`.
    Ini,
    /// Yarn's `key: value`.
    Yaml,
    /// Mise's, with variables under `[env]`.
    Toml,
}

/// A match in the list of secret names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SecretName {
    /// The list's entry, as rules quote it.
    pub pattern: &'static str,
    /// Whether the content has a say.
    pub certainty: Certainty,
    /// Set if a command gets a copy in its place.
    pub syntax: Option<Syntax>,
}

use Certainty::{
    Always, IfPrivate, UnlessClean, UnlessCode, UnlessHarmless, UnlessProgram, UnlessPublic,
};

#[rustfmt::skip]
const EXACT: &[&str] = &[
    // Logins to hosts and registries.
    ".authinfo", ".dockercfg", ".dockerconfigjson", ".ftpconfig", ".git-credentials", ".htpasswd", ".netrc",
    ".pypirc", ".remote-sync.json", ".sentryclirc", "_netrc", "sentry.properties", "sftp-config.json",
    // Clouds.
    ".boto", ".databrickscfg", ".passwd-s3fs", ".rclone.conf", ".runtimeconfig.json", ".s3cfg", ".terraformrc",
    "accesstokens.json", "kaggle.json", "msal_token_cache.bin", "msal_token_cache.json", "rclone.conf",
    "terraform.rc", "tfplan",
    // Databases.
    ".dbpass", ".mongorc.js", ".mongoshrc.js", ".my.cnf", ".mylogin.cnf", ".odbc.ini", ".pg_service.conf",
    ".pgpass", "pgpass.conf",
    // Vaults and tokens.
    ".secret", ".secrets", ".token", ".vault-pass", ".vault-password", ".vault-token", ".vault_pass",
    ".vault_pass.txt", ".vault_password", "oauth_creds.json", "token.pickle", "vault-password.txt", "vault_pass.txt",
    // The passwords of Android's key stores.
    "key.properties", "keystore.properties", "signing.properties",
    // What was typed.
    ".bash_history", ".irb_history", ".mysql_history", ".node_repl_history", ".psql_history", ".python_history",
    ".rediscli_history", ".sqlite_history", ".zsh_history",
];

/// Translations, design tokens and plain settings have these names too.
#[rustfmt::skip]
const AMBIGUOUS: &[&str] = &[
    "auth.json", "auth.toml", "cypress.env.json", "http-client.private.env.json", "local.settings.json", "oauth.json",
    "oauth_token.json", "token.json", "token.txt",
];

/// These are secrets only in a folder of that name.
#[rustfmt::skip]
const IN_FOLDER: &[&str] = &[
    ".aws/config", ".dbt/profiles.yml", ".docker/config.json", ".kube/config", ".oci/config", ".snowsql/config",
    ".vscode/sftp.json", "gh/hosts.yml",
];

#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "*.kdb", "*.kdbx", "*.keychain", "*.keychain-db", "*.keypair", "*.keytab", "*.kubeconfig", "*.kwallet", "*.ovpn",
    "*.pkrvars.hcl", "*.publishsettings", "*.pubxml.user", "*.secret", "*.secret.exs", "*.secrets", "*.tfbackend",
    "*.tfplan", "*.tfstate", "*.tfvars", "*.tfvars.json",
];

#[rustfmt::skip]
const KEY_FILES: &[&str] = &[
    "*.bks", "*.jceks", "*.jks", "*.key", "*.keystore", "*.p12", "*.p8", "*.pem", "*.pfx", "*.pk8", "*.pkcs12", "*.ppk",
];

const SSH_KEYS: &[&str] =
    &["id_dsa", "id_ecdsa", "id_ed25519", "id_ed448", "id_mldsa", "id_rsa", "id_xmss"];

/// Words that mark a file as one to copy and fill in.
const TEMPLATE_WORDS: &[&str] =
    &["defaults", "dist", "example", "examples", "sample", "schema", "template", "tmpl", "tpl"];

const STAGES: &[&str] = &["dev", "development", "local", "prod", "production", "staging"];

/// Words in the names of key files that are usually public.
const PUBLIC_WORDS: &[&str] =
    &["cacert", "cacerts", "fullchain", "pub", "pubkey", "public", "roots", "truststore"];

/// What people and editors add to the name of a copy, before any number.
#[rustfmt::skip]
const COPY_ENDINGS: &[&str] = &[
    "#", " - copy", " copy", " (copy", ".backup", ".bak", ".bk", ".copy", ".kate-swp", ".old", ".orig", ".rej", ".save",
    ".swn", ".swo", ".swp", ".tmp", ".un", "___jb_old", "___jb_tmp",
];

/// Every Android project has the same `debug.keystore`.
const PUBLIC_FILES: &[&str] =
    &["ca-bundle.pem", "ca-certificates.pem", "debug.keystore", "tls-ca-bundle.pem"];

#[rustfmt::skip]
const DATA_EXTENSIONS: &[&str] = &[
    "cfg", "conf", "csv", "db", "ini", "json", "plist", "properties", "toml", "txt", "xcconfig", "xml", "yaml", "yml",
];

const SOURCE_EXTENSIONS: &[&str] = &[
    "c", "cc", "cjs", "cpp", "cs", "go", "h", "html", "java", "js", "jsx", "kt", "md", "mjs", "o",
    "php", "py", "pyc", "rb", "rs", "rst", "swift", "ts", "tsx",
];

/// The languages in which people write a module that holds nothing but their keys.
const SCRIPT_EXTENSIONS: &[&str] = &[
    "cjs", "dart", "exs", "h", "js", "lua", "mjs", "php", "ps1", "py", "rb", "sh", "swift", "tf",
    "ts",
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

/// Tools fill these with thousands of files, which are neither searched for keys nor watched.
#[rustfmt::skip]
pub const TOOL_FOLDERS: &[&str] = &[
    ".git", ".gradle", ".hg", ".jj", ".mypy_cache", ".next", ".nuxt", ".parcel-cache", ".pytest_cache", ".ruff_cache",
    ".svelte-kit", ".turbo", "__pycache__", "target",
];

/// These are searched, but not watched.
pub const BUILD_FOLDERS: &[&str] = &["_build", "build", "dist"];

/// No key is kept as text under these extensions.
#[rustfmt::skip]
const BINARY_EXTENSIONS: &[&str] = &[
    "a", "class", "d", "gif", "gz", "ico", "jar", "jpeg", "jpg", "mo", "o", "obj", "png", "pyc", "rlib", "rmeta", "so",
    "svg", "wasm", "webp", "woff", "woff2", "zip",
];

/// This file's text. A cache of name matches is keyed by its hash, so a change here discards it.
pub const SOURCE: &str = include_str!("secret_names.rs");

/// Whether a file called `name`, in a folder called `folder`, is a secret. Case is ignored, as some
/// file systems ignore it.
pub fn secret_name(folder: &[u8], name: &[u8]) -> Option<SecretName> {
    let mut buffer = [0; 255];
    let lower = buffer.get_mut(..name.len())?;
    lower.copy_from_slice(name);
    lower.make_ascii_lowercase();
    let found = classify(folder, lower).or_else(|| classify_copy(folder, lower, 3))?;
    if !is_template(lower) || lower.ends_with(b".local") {
        return Some(found);
    }
    // `example.com.key` is no template, so a key's name is excused only by its content.
    matches!(found.certainty, UnlessPublic | IfPrivate)
        .then_some(SecretName { certainty: template_key(lower, found.certainty), ..found })
}

/// Whether `name` is that of a file to copy and fill in, such as `.env.example`.
pub fn is_template(name: &[u8]) -> bool {
    has_word(name, TEMPLATE_WORDS)
}

/// Whether `name` is one that an editor gives to a file while it saves another.
pub fn is_temporary(name: &[u8]) -> bool {
    let is_random = |end: &[u8]| end.len() >= 6 && end.iter().any(u8::is_ascii_digit);
    name.ends_with(b"~")
        || is_random(split(name).1) && !name.ends_with(b".pkcs12")
        || has_word(name, &["bak", "new", "swp", "swx", "temp", "tmp"])
}

/// Whether the file is source code or a document, in which a key's first line may be mere text.
pub fn is_source(name: &[u8]) -> bool {
    listed(SOURCE_EXTENSIONS, split(name).1)
}

/// Whether a key could be kept under this name.
pub fn may_be_text(name: &[u8]) -> bool {
    !listed(BINARY_EXTENSIONS, split(name).1)
}

/// Takes a number, a date or a mark off the end of the name or of its stem, as in `a.key.~2~`,
/// `.a.tfvars.swp`, `token (1).json` and `token_20260101120000.json`.
fn classify_copy(folder: &[u8], name: &[u8], depth: u8) -> Option<SecretName> {
    fn without_mark(name: &[u8]) -> Option<&[u8]> {
        let kept = name.iter().rposition(|it| !(it.is_ascii_digit() || b" ()-._~".contains(it)));
        let bare = &name[..=kept?];
        // The digits of `p12` and `ed25519` are the name's own.
        let digits = name[bare.len()..].iter().take_while(|it| it.is_ascii_digit()).count();
        let unnumbered = Some(&name[..bare.len() + digits]).filter(|it| it.len() < name.len());
        COPY_ENDINGS.iter().find_map(|it| bare.strip_suffix(it.as_bytes())).or(unnumbered)
    }
    let further = |name: &[u8]| {
        classify(folder, name).or_else(|| classify_copy(folder, name, depth.checked_sub(1)?))
    };
    let stem = split(name).0;
    let found = match without_mark(name) {
        Some(original) => further(original)
            .or_else(|| further(original.strip_prefix(b".").or(original.strip_prefix(b"#"))?)),
        None => classify(folder, &[without_mark(stem)?, &name[stem.len()..]].concat()),
    };
    found.map(|found| SecretName { syntax: None, ..found })
}

fn template_key(name: &[u8], certainty: Certainty) -> Certainty {
    if listed(TEMPLATE_WORDS, split(name).1) { IfPrivate } else { certainty }
}

/// The stem and the extension.
fn split(name: &[u8]) -> (&[u8], &[u8]) {
    match name.iter().rposition(|&byte| byte == b'.') {
        Some(dot) if dot > 0 => (&name[..dot], &name[dot + 1..]),
        _ => (name, &[]),
    }
}

fn classify(folder: &[u8], name: &[u8]) -> Option<SecretName> {
    let found = |pattern, certainty| Some(SecretName { pattern, certainty, syntax: None });
    let copied = |pattern, certainty, syntax| Some(SecretName { pattern, certainty, syntax });
    let (stem, extension) = split(name);
    let is_data = listed(DATA_EXTENSIONS, extension);
    let starts = |start: &str| {
        matches!(name.strip_prefix(start.as_bytes()), Some([] | [b'.' | b'-' | b'_' | b'~', ..]))
    };
    let is_in_folder = |entry: &&&str| {
        entry.as_bytes().strip_suffix(name).and_then(|it| it.strip_suffix(b"/")) == Some(folder)
    };
    let exact = EXACT.iter().find(|it| it.as_bytes() == name);
    let ending = || ENDINGS.iter().find(|it| name.ends_with(&it.as_bytes()[1..]));
    if let Some(pattern) = exact.or_else(ending).or_else(|| IN_FOLDER.iter().find(is_in_folder)) {
        return found(pattern, Always);
    }
    if let Some(pattern) = AMBIGUOUS.iter().find(|it| it.as_bytes() == name) {
        return found(pattern, UnlessHarmless);
    }
    if let Some(pattern) = KEY_FILES.iter().find(|pattern| &pattern.as_bytes()[2..] == extension) {
        let public = has_word(stem, PUBLIC_WORDS) || listed(PUBLIC_FILES, name);
        return found(pattern, if public { IfPrivate } else { UnlessPublic });
    }
    match name {
        b".npmrc" => return copied(".npmrc", UnlessClean, Some(Syntax::Ini)),
        b".yarnrc.yml" => return copied(".yarnrc.yml", UnlessClean, Some(Syntax::Yaml)),
        b".mise.local.toml" | b"mise.local.toml" => {
            return copied("mise.local.toml", UnlessClean, Some(Syntax::Toml));
        }
        _ if stem == b"env" && listed(STAGES, extension) => {
            return copied(".env", Always, Some(Syntax::Dotenv));
        }
        b"localsettings.php" => return found("LocalSettings.php", UnlessCode),
        b"secret_token.rb" => return found("secret_token.rb", UnlessCode),
        b"wp-config.php" => return found("wp-config.php", UnlessCode),
        _ if starts(".envrc") => return copied(".envrc", UnlessClean, Some(Syntax::Envrc)),
        _ => {}
    }
    let dotenv = [".env", ".dev.vars", ".flaskenv"].into_iter().find(|it| starts(it));
    if let Some(pattern) = dotenv.or((extension == b"env").then_some(".env")) {
        let syntax = (!is_data).then_some(Syntax::Dotenv);
        return copied(pattern, Always, syntax).filter(|_| !is_source(name));
    }
    if name.starts_with(b"id_") && !is_source(name) {
        let known =
            extension != b"pub" && SSH_KEYS.iter().any(|key| name.starts_with(key.as_bytes()));
        return found("id_*", if known { UnlessPublic } else { IfPrivate });
    }
    if matches!(stem, b"secrets" | b".secrets") && listed(SCRIPT_EXTENSIONS, extension) {
        return found("secrets.*", UnlessCode);
    }
    if !is_data && !extension.is_empty() {
        return None;
    }
    let by_word = ["credentials", "kubeconfig"].into_iter().find(|word| has_word(stem, &[word]));
    // Docker's secrets are one value a file.
    let is_kept_apart = matches!(folder, b"secrets" | b".secrets")
        && !name.starts_with(b".")
        && !listed(&["dockerfile", "kustomization", "license", "makefile", "readme"], stem);
    // As `de` and `pt-BR` do.
    let names_language = matches!(folder, [b'a'..=b'z', b'a'..=b'z'] | [_, _, b'-' | b'_', _, _]);
    match by_word {
        Some(word) if is_data && names_language => found(word, UnlessHarmless),
        // `bin/credentials` may be a program, and `test_credentials` a built test.
        Some(word) => found(word, if is_data { Always } else { UnlessProgram }),
        None if is_kept_apart || has_word(stem, &["secret", "secrets"]) => {
            found("secrets.*", if is_data { UnlessHarmless } else { UnlessProgram })
        }
        None => None,
    }
}

fn listed(list: &[&str], word: &[u8]) -> bool {
    list.iter().any(|entry| entry.as_bytes() == word)
}

fn has_word(name: &[u8], words: &[&str]) -> bool {
    name.split(|byte| b".-_ ".contains(byte)).any(|word| listed(words, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(path: &str) -> Option<SecretName> {
        let (folder, name) = path.split_once('/').unwrap_or(("", path));
        secret_name(folder.as_bytes(), name.replace('+', " ").as_bytes())
    }

    #[test]
    fn variants_of_secret_names_match() {
        let names = ".env .ENV .env.local .env-prod prod.env a.pem example.com.key id_ed25519_sk id_rsa.bak \
            credentials credentials.json .credentials.json gcp-credentials.json auth.json .npmrc \
            credentials.prod.json aws_credentials credentials.json.bak a.key.old #.env# .npmrc~ \
            terraform.tfstate terraform.tfstate.backup terraform.tfstate.1700000000.backup a.auto.tfvars.json \
            .dev.vars .dev.vars.staging secrets.yaml .secrets.toml secrets.py kubeconfig kubeconfig-prod.yaml \
            .kube/config .docker/config.json release.jks AuthKey_A1.p8 .vault-token client_secret_1.apps.json \
            token.json token+(1).json token+copy+2.json token_20260101120000.json .a.tfvars.swp .a.p12.swo \
            .kubeconfig.un~ a.p12.~2~ a.p12~ .my.cnf.save.1 .pgpass___jb_old___ .s3cfg.bak2 secrets/db_password \
            .docker/config.json.bak .env+copy prod.secret.exs secret_token.rb LocalSettings.php \
            .env.example.local env.production secrets/api.json a.tfbackend mise.local.toml";
        for name in names.split_whitespace() {
            assert!(find(name).is_some_and(|found| found.certainty != IfPrivate), "{name}");
        }
    }

    #[test]
    fn templates_and_source_files_do_not_match() {
        let names = ".env.example .env.local.sample example.env .env.d.ts env.py credentials.py credentials.rs \
            id_generator.py id_rsa.go keyboard monkey auth.js config.json a/config secrets.go secrets.md \
            terraform.tfvars.example secrets.example.yaml tokens.json token2.json kubeconfig.go .envrc.sample \
            secrets/.gitkeep secrets/README.md secrets/Makefile main.rs.orig 2026 ~";
        for name in names.split_whitespace() {
            assert_eq!(find(name), None, "{name}");
        }
    }
}
