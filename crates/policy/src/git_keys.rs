//! Git settings: which are inert, which hold credentials, which name programs.
//!
//! Keys are spelled `section.name` or `section.*.name`, in lower case.

/// What the value of an inert key must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// Anything: git only stores or shows it.
    Text,
    /// One line that can't be taken for an option.
    Word,
    /// One of these.
    OneOf(&'static [&'static str]),
    /// A plain URL, where there was none.
    NewUrl,
    /// The name of a configured remote, or `.`.
    RemoteName,
    /// A work tree that points back at this git folder.
    WorkTree,
}

const OFF: Value = Value::OneOf(&["false", "no", "off", "0"]);

/// Kept in any repository.
const INERT: &[(&str, Value)] = &[
    ("user.name", Value::Text),
    ("user.email", Value::Text),
    ("author.name", Value::Text),
    ("author.email", Value::Text),
    ("committer.name", Value::Text),
    ("committer.email", Value::Text),
    ("branch.*.remote", Value::RemoteName),
    ("branch.*.pushremote", Value::RemoteName),
    ("branch.*.merge", Value::Word),
    ("branch.*.rebase", Value::OneOf(&["true", "false", "merges"])),
    ("branch.*.description", Value::Text),
    ("branch.*.vscode-merge-base", Value::Word),
    ("remote.*.url", Value::NewUrl),
    ("remote.*.fetch", Value::Word),
    ("remote.*.tagopt", Value::OneOf(&["--tags", "--no-tags"])),
    ("submodule.active", Value::Word),
    ("submodule.*.url", Value::NewUrl),
    ("submodule.*.active", Value::Word),
    ("submodule.*.branch", Value::Word),
    // Any other value starts with `!` and is a command.
    ("submodule.*.update", Value::OneOf(&["checkout", "rebase", "merge", "none"])),
    ("core.worktree", Value::WorkTree),
    ("core.sparsecheckout", Value::Word),
    ("core.sparsecheckoutcone", Value::Word),
    ("index.sparse", Value::Word),
    // Harmless because a new `config.worktree` is checked like any config file.
    ("extensions.worktreeconfig", Value::Word),
    ("lfs.repositoryformatversion", Value::Word),
];

/// Kept only for a remote that the command added: on the user's they would change what a push does.
const INERT_IN_NEW_REMOTE: &[(&str, Value)] =
    &[("remote.*.push", Value::Word), ("remote.*.mirror", Value::Word)];

/// Kept only in a repository that a command made: what `init` and `clone` write, and plain preferences.
const INERT_IN_NEW_REPOSITORY: &[(&str, Value)] = &[
    ("core.repositoryformatversion", Value::Word),
    ("core.filemode", Value::Word),
    ("core.bare", Value::Word),
    ("core.logallrefupdates", Value::Word),
    ("core.ignorecase", Value::Word),
    ("core.precomposeunicode", Value::Word),
    ("core.symlinks", Value::Word),
    ("core.sharedrepository", Value::Word),
    ("core.autocrlf", Value::Word),
    ("extensions.objectformat", Value::Word),
    ("extensions.refstorage", Value::OneOf(&["files", "reftable"])),
    ("extensions.relativeworktrees", Value::Word),
    ("remote.*.promisor", Value::Word),
    ("remote.*.partialclonefilter", Value::Word),
    ("receive.denynonfastforwards", Value::Word),
    ("init.defaultbranch", Value::Word),
    ("gc.auto", Value::Word),
    ("pull.rebase", Value::OneOf(&["true", "false", "merges"])),
    ("commit.gpgsign", OFF),
    ("tag.gpgsign", OFF),
];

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

/// Parts of keys that name a program, or another file of settings.
pub const PROGRAM_KEYS: &[&str] = &[
    "askpass",
    "browser",
    "cmd",
    "command",
    "difffilter",
    "driver",
    "editor",
    "external",
    "filter.",
    "fsmonitor",
    "gitproxy",
    "helper",
    "hook",
    "httpd",
    "include",
    "insteadof",
    "lfs.*.clean",
    "lfs.*.path",
    "lfs.*.smudge",
    "man.",
    "mergeoptions",
    "octopus",
    "pack",
    "pager",
    "program",
    "protocol.",
    "smtpserver",
    "templatedir",
    "textconv",
    "tool",
    "tunnel",
    "twohead",
    "vcs",
    "worktree",
];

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

/// What the command made itself, where a key is being set.
#[derive(Clone, Copy, Debug)]
pub struct Made {
    /// The whole repository.
    pub repository: bool,
    /// The remote that the key belongs to.
    pub remote: bool,
}

/// What `key` may be set to, or `None` if it is not inert.
pub fn inert(key: &str, made: Made) -> Option<Value> {
    [(true, INERT), (made.remote, INERT_IN_NEW_REMOTE), (made.repository, INERT_IN_NEW_REPOSITORY)]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .find_map(|(_, list)| list.iter().find(|(listed, _)| *listed == key))
        .map(|(_, value)| *value)
}
