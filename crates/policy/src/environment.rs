//! Which variables a command gets.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::builtin::credentials::{has_credential, is_credential_name, is_switch};
use crate::builtin::variables::{is_basic, is_listed};
use crate::decision::{Decision, Source};
use crate::error::{Invalid, refuse};
use crate::host::{Host, Kind, Platform, User};
use crate::settings::Settings;

/// A shell sets these for itself.
const SHELLS_OWN: &[&str] = &["_", "OLDPWD", "PWD", "SHLVL"];

/// Homebrew's and MacPorts' programs. A host launched from the desktop has none on its PATH.
const PACKAGE_FOLDERS: &[&str] = &[
    "/opt/homebrew/bin",
    "/opt/homebrew/sbin",
    "/usr/local/bin",
    "/opt/local/bin",
    "/opt/local/sbin",
];

/// All that launchd puts on a PATH.
const DESKTOP_PATH: &[&str] = &["/usr/bin", "/bin", "/usr/sbin", "/sbin"];

/// Without capabilities root can't give files away, which `tar` tries to do for root alone.
const FOR_ROOT: (&str, &str) = ("TAR_OPTIONS", "--no-same-owner");

/// npm and pnpm look for a new version of themselves, which a command could not install. With no
/// grant that is a denial, and with one pnpm's note of the check is discarded.
const UPDATE_CHECKS: [&str; 2] = ["npm_config_update_notifier", "pnpm_config_update_notifier"];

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
        UPDATE_CHECKS.iter().for_each(|name| env.set(name, "false"));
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
                env.get("PATH").and_then(|path| with_package_folders(host, &path.value))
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

    /// Changes each absolute path that a value is, or lists as PATH does.
    pub(crate) fn respell_paths(&mut self, new: impl Fn(&std::path::Path) -> std::path::PathBuf) {
        for Variable { value, .. } in self.variables.values_mut() {
            if let Ok(respelled) =
                std::env::join_paths(std::env::split_paths(value).map(|it| new(&it)))
            {
                *value = respelled;
            }
        }
    }

    /// Takes a variable away.
    pub fn remove(&mut self, name: &OsStr) {
        self.variables.remove(name);
    }

    /// One variable.
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&Variable> {
        self.variables.get(name.as_ref())
    }

    /// Whether a variable of the host could be among them.
    pub(crate) fn may_hold(&self, name: &OsStr) -> bool {
        self.named.contains_key(name) || name.to_str().is_some_and(is_listed)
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

fn is_passed(name: &OsStr, value: &OsStr) -> bool {
    name.to_str().filter(|name| is_listed(name)).is_some_and(|name| {
        let value = value.to_string_lossy();
        // The author of a commit is no authentication.
        let is_named_so = is_credential_name(&name.replace("_AUTHOR_", "_"));
        is_basic(name) || is_switch(&value) || !is_named_so && !has_credential(&value)
    })
}

/// `path` with the package managers' folders that it lacks. They come first if it is launchd's, as
/// they would in a terminal, and last if somebody chose its order.
fn with_package_folders(host: &dyn Host, path: &OsStr) -> Option<OsString> {
    let own: Vec<_> = split_paths(path).collect();
    let is_installed = |folder: &PathBuf| host.locate(folder).kind == Some(Kind::Folder);
    let added = PACKAGE_FOLDERS.iter().map(PathBuf::from).filter(is_installed);
    let added: Vec<_> = added.filter(|folder| !own.contains(folder)).collect();
    let is_launchds =
        own.iter().all(|folder| DESKTOP_PATH.iter().any(|usual| folder == Path::new(usual)));
    join_paths(if is_launchds { [added, own] } else { [own, added] }.concat()).ok()
}
