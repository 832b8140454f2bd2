//! Which variables a command gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use crate::credentials::{has_credential, is_credential_name, is_switch};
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

/// Without these, the same sources make another build. A search path grants no folder.
#[rustfmt::skip]
const BUILD: &[&str] = &[
    "AR", "AS", "CC", "CPP", "CXX", "FC", "LD", "NM", "OBJCOPY", "RANLIB", "STRIP", "ARCHFLAGS", "ASFLAGS", "CFLAGS",
    "CPPFLAGS", "CXXFLAGS", "FFLAGS", "LDFLAGS", "LDLIBS", "LIBS", "CROSS_COMPILE", "MACOSX_DEPLOYMENT_TARGET",
    "MAKEFLAGS", "SOURCE_DATE_EPOCH", "BINDGEN_EXTRA_CLANG_ARGS",
    "ACLOCAL_PATH", "CLASSPATH", "CPATH", "CPLUS_INCLUDE_PATH", "CUDA_HOME", "CUDA_PATH", "C_INCLUDE_PATH",
    "LD_LIBRARY_PATH", "LIBCLANG_PATH", "LIBRARY_PATH", "LUA_CPATH", "LUA_PATH", "MANPATH", "MYPYPATH", "NODE_PATH",
    "OPENSSL_DIR", "PERL5LIB", "PROTOC", "RUBYLIB",
    "RUSTC_BOOTSTRAP", "RUSTDOCFLAGS", "RUSTFLAGS", "RUST_BACKTRACE", "RUST_MIN_STACK", "RUST_TEST_THREADS",
    "CARGO_BUILD_JOBS", "CARGO_BUILD_RUSTFLAGS", "CARGO_BUILD_TARGET", "CARGO_ENCODED_RUSTFLAGS", "CARGO_INCREMENTAL",
    "CARGO_NET_OFFLINE",
    "GO111MODULE", "GOAMD64", "GOARCH", "GOARM", "GOEXPERIMENT", "GOFLAGS", "GOMAXPROCS", "GONOSUMDB", "GOOS",
    "GOPRIVATE", "GOWORK",
    "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONIOENCODING", "PYTHONOPTIMIZE", "PYTHONPATH", "PYTHONUNBUFFERED",
    "PYTHONUTF8", "PYTHONWARNINGS", "PYTEST_ADDOPTS", "DJANGO_SETTINGS_MODULE", "OMP_NUM_THREADS",
    "BABEL_ENV", "NODE_ENV", "NODE_OPTIONS", "BUNDLE_GEMFILE", "MIX_ENV", "RACK_ENV", "RAILS_ENV", "RUBYOPT",
    "GRADLE_OPTS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "MAVEN_ARGS", "MAVEN_OPTS", "SBT_OPTS",
    "CI", "EDITOR", "GIT_EDITOR", "GIT_PAGER", "LESS", "PAGER", "VISUAL",
    "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_NAME", "JJ_EMAIL", "JJ_USER",
];

#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "CARGO_PROFILE_", "CGO_", "CMAKE_", "COREPACK_", "DOTNET_", "LC_", "NIX_CFLAGS_", "NIX_LDFLAGS", "PKG_CONFIG", "XDG_",
];

/// A shell sets these for itself.
const SHELLS_OWN: &[&str] = &["_", "OLDPWD", "PWD", "SHLVL"];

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
        for (name, value) in host.variables().iter().filter(|(name, value)| is_passed(name, value))
        {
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
        if name.as_encoded_bytes().contains(&b',') && value.is_none() {
            refuse!("{name:?} is not one variable's name; give each by itself ({source})");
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

    /// The names of the host's variables that the command doesn't get, sorted.
    pub fn withheld(&self, host: &dyn Host) -> Vec<String> {
        let absent = host.variables().iter().filter(|(name, _)| self.get(name).is_none());
        let mut names = Vec::from_iter(absent.map(|(name, _)| name.to_string_lossy().into_owned()));
        names.retain(|name| !SHELLS_OWN.contains(&&**name));
        names.sort_unstable();
        names
    }

    /// Whether the user has passed a variable that may hold a credential.
    pub fn has_credential(&self) -> bool {
        self.iter().filter(|(name, _)| self.named.contains_key(*name)).any(|(name, variable)| {
            let is_harmless = variable
                .value
                .to_str()
                .is_some_and(|it| is_switch(it) || it.parse::<u16>().is_ok());
            !is_harmless && !is_passed(name, &variable.value)
        })
    }

    /// Whether the command gets this variable.
    pub fn decide(&self, host: &dyn Host, name: &OsStr) -> Decision {
        let value =
            host.variables().iter().find(|it| it.0 == name).map_or("x".as_ref(), |it| &*it.1);
        let why = match name.to_str().is_some_and(is_listed) {
            true => "it looks like a credential",
            false => "not on the list of passed variables",
        };
        match self.named.get(name) {
            Some(source) => Decision::allow("passed variable", source),
            None if !is_passed(name, value) => Decision::deny(
                why,
                &Source::BuiltIn,
                Some(["--env".into(), name.to_string_lossy().into()]),
            ),
            _ => Decision::allow("on the list of passed variables", &Source::BuiltIn),
        }
    }
}

/// These describe the user and the machine, and are passed whatever they hold.
fn is_basic(name: &str) -> bool {
    [BASICS, COLOUR, CA_VARIABLES].iter().any(|list| list.contains(&name))
        || toolchains::has_variable(name)
}

pub(crate) fn is_listed(name: &str) -> bool {
    is_basic(name)
        || BUILD.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn is_passed(name: &OsStr, value: &OsStr) -> bool {
    name.to_str().filter(|name| is_listed(name)).is_some_and(|name| {
        let value = value.to_string_lossy();
        // The author of a commit is no authentication.
        let is_named_so = is_credential_name(&name.replace("_AUTHOR_", "_"));
        is_basic(name) || is_switch(&value) || !is_named_so && !has_credential(&value)
    })
}
