//! Git settings: which are safe, which hold credentials, which name programs.
//!
//! Keys are spelled `section.name` or `section.*.name`, in lower case.

mod safe;

pub use safe::{CreatedByCommand, Value, safe_value};

/// Any other scheme makes git run a `git-remote-<scheme>` program.
pub const PLAIN_SCHEMES: &[&str] = &["file", "git", "http", "https", "ssh"];

/// Parts of key names whose values are credentials.
pub const CREDENTIAL_NAMES: &[&str] = &[
    "apikey",
    "api-key",
    "extraheader",
    "oauth",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "smtppass",
    "token",
];

/// Text that marks a value, such as an inline helper or an alias, as holding a credential.
pub const CREDENTIAL_TEXT: &[&str] =
    &["authorization:", "bearer ", "password=", "secret=", "token="];

/// The sections passed on from a file outside the grants that a repository includes. The repository
/// chooses that file, which may be no git config at all.
pub const SHARED_SECTIONS: &[&str] = &[
    "advice",
    "alias",
    "author",
    "branch",
    "color",
    "commit",
    "committer",
    "core",
    "diff",
    "fetch",
    "filter",
    "include",
    "includeif",
    "init",
    "log",
    "merge",
    "pull",
    "push",
    "rebase",
    "remote",
    "rerere",
    "status",
    "submodule",
    "tag",
    "url",
    "user",
];
