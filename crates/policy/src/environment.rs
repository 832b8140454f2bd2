//! Which variables a command gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use crate::decision::Decision;
use crate::error::{Invalid, refuse};
use crate::files::{macos, toolchains};
use crate::host::{Host, Platform};
use crate::settings::{Settings, Source};
use crate::user::User;

const BASICS: &[&str] =
    &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TERMINFO", "LANG", "LANGUAGE", "TZ"];

const COLOUR: &[&str] = &[
    "COLORTERM",
    "COLORFGBG",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "LS_COLORS",
    "CARGO_TERM_COLOR",
];

const PREFIXES: &[&str] = &["LC_", "XDG_"];

/// Each names a file or folder of trusted certificates, which is made readable too.
pub const CA_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

/// Without capabilities root can't give files away, which `tar` tries to do for root alone.
const FOR_ROOT: (&str, &str) = ("TAR_OPTIONS", "--no-same-owner");

/// A variable's value, and why the command has it.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The value.
    pub value: OsString,
    /// Who asked for it.
    pub source: Source,
}

/// A command's whole environment.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    variables: BTreeMap<OsString, Variable>,
    /// The names that a user gave, whether the host has a value for them or not.
    named: BTreeMap<OsString, Source>,
}

impl Environment {
    pub(crate) fn resolve(
        host: &dyn Host,
        user: &User,
        layers: &[Settings],
    ) -> Result<Self, Invalid> {
        let mut env = Self::default();
        env.set("PATH", "/usr/local/bin:/usr/bin:/bin");
        if user.is_root {
            env.set(FOR_ROOT.0, FOR_ROOT.1);
        }
        for (name, value) in host.variables().iter().filter(|(name, _)| is_allowed(name)) {
            env.set(name, value);
        }
        env.set("HOME", &user.home);
        if host.platform() == Platform::Macos
            && let Some(path) =
                env.get("PATH").and_then(|path| macos::with_package_folders(host, &path.value))
        {
            env.set("PATH", path);
        }
        for layer in layers {
            for (name, value) in &layer.env {
                let passed =
                    || host.variables().iter().find(|(key, _)| key == name).map(|(_, v)| v);
                env.set_checked(name, value.as_ref().or_else(passed), &layer.source)?;
            }
        }
        Ok(env)
    }

    /// Sets a variable on Stockade's own account.
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.variables
            .insert(name.into(), Variable { value: value.into(), source: Source::BuiltIn });
    }

    /// Sets a variable that a user named, if there is a value for it.
    pub fn set_checked(
        &mut self,
        name: &OsStr,
        value: Option<&OsString>,
        source: &Source,
    ) -> Result<(), Invalid> {
        if name.is_empty() || name.as_encoded_bytes().iter().any(|byte| b"=\0".contains(byte)) {
            refuse!("{name:?} is not a variable name ({source})");
        }
        self.named.insert(name.into(), source.clone());
        if let Some(value) = value {
            self.variables
                .insert(name.into(), Variable { value: value.clone(), source: source.clone() });
        }
        Ok(())
    }

    /// Takes a variable away.
    pub fn remove(&mut self, name: &OsStr) {
        self.variables.remove(name);
    }

    /// One variable.
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&Variable> {
        self.variables.get(name.as_ref())
    }

    /// Every variable, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &Variable)> {
        self.variables.iter().map(|(name, variable)| (name.as_os_str(), variable))
    }

    /// Whether the command gets this variable.
    pub fn decide(&self, name: &OsStr) -> Decision {
        match self.named.get(name) {
            Some(source) => Decision::allow("passed variable", source),
            None if !is_allowed(name) => Decision::deny(
                "not on the list of passed variables",
                &Source::BuiltIn,
                Some(["--env".into(), name.to_string_lossy().into()]),
            ),
            _ => Decision::allow("on the list of passed variables", &Source::BuiltIn),
        }
    }
}

pub(crate) fn is_allowed(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| {
        [BASICS, COLOUR, CA_VARIABLES].iter().any(|list| list.contains(&name))
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || toolchains::has_variable(name)
    })
}
