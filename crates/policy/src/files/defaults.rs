//! The rules that every command gets: system folders, private folders, toolchains, secrets.

use std::borrow::Cow;
use std::env::split_paths;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::base_folders::BaseFolders;
use super::{Builder, Effect, Rule, system};
use crate::builtin::credential_stores::{CREDENTIAL_STORES, CredentialStore};
use crate::builtin::toolchains::{
    CACHES, ConfigFormat, MACOS_CACHE_FOLDER, MACOS_PIP_SETTINGS, MACOS_TOOLCHAINS, MARKED_PARTS,
    PREFIX_PARTS, PREFIX_SETTINGS, Part, TOOLCHAINS,
};
use crate::builtin::variables::ca_variables;
use crate::environment::Environment;
use crate::host::{Base, Kind, Located, Platform, within};
use crate::redact::tool_config::scrub;

impl Builder<'_> {
    pub(super) fn system(&mut self, direct_network: bool) {
        for folder in system::TEMPORARY {
            self.private(Path::new(folder), Effect::Temporary, "private temporary folder");
        }
        if let Some(folder) = self.host.path_variable("XDG_RUNTIME_DIR") {
            self.private(folder, Effect::Temporary, "private temporary folder");
        }
        self.private_home();
        let resolver = direct_network.then_some(&system::RESOLVER);
        for path in system::FOLDERS.iter().chain(resolver) {
            let found = self.host.locate(Path::new(path));
            if found.kind.is_some() {
                self.files.show_built_in(found, Effect::Read, "system folder");
            }
        }
        if let Some(passwd) = &self.places.user.passwd {
            let found = self.host.locate(Path::new("/etc/passwd"));
            self.files.generate(found, passwd.clone(), "your user name");
        }
    }

    pub(super) fn private_home(&mut self) {
        let user = &self.places.user;
        self.files.home = self.host.locate(&user.home).real;
        self.private(&user.home, Effect::Discarded, "private home folder");
        for base in Base::XDG {
            let folder = user.folder(self.host, base);
            if !folder.starts_with(&user.home) {
                self.private(&folder, Effect::Discarded, "private home folder");
            }
        }
    }

    fn private(&mut self, path: &Path, effect: Effect, reason: &'static str) {
        let found = self.host.locate(path);
        let granted = self.files.rule_for(&found.real).filter(|(_, rule)| rule.effect.shows_host());
        // Too many programs need /tmp and /dev/shm for a grant of `/` to take them away.
        let is_needed = matches!(found.real.to_str(), Some("/tmp" | "/dev/shm"));
        let yields = granted.is_some_and(|(granted, _)| granted == found.real || !is_needed);
        if !yields && !system::is_reserved(&found.real) && !self.could_be_planted(&found) {
            self.files.show_built_in(found, effect, reason);
        }
    }

    /// Whether showing this path would show far more than a toolchain, or what a command chose.
    fn is_unsafe_to_show(&self, found: &Located) -> bool {
        let holds = |folder: &Path| within(folder, &found.real);
        let is_base = |base: &Base| found.real.ends_with(base.spelling().1);
        self.could_be_planted(found)
            || within(&found.real, &self.places.workspace)
            || within(&found.real, &self.places.state)
            || system::is_virtual(&found.real)
            || self.places.user.homes.iter().any(|home| holds(home))
            || system::TEMPORARY.iter().chain(&["/run"]).any(|folder| holds(Path::new(folder)))
            || found.real.ends_with(".local")
            || [Base::Config, Base::Data, Base::State].iter().any(is_base)
    }

    pub(super) fn readable(&mut self, found: Located, reason: &'static str) {
        if matches!(found.kind, Some(Kind::Folder | Kind::File)) && !self.is_unsafe_to_show(&found)
        {
            self.files.show_built_in(found, Effect::Read, reason);
        }
    }

    pub(super) fn toolchains(&mut self, env: &Environment, bases: &BaseFolders) {
        let value = |name: &&str| env.get(name).map(|variable| variable.value.as_os_str());
        let mut known = Vec::new();
        self.caches(bases);
        let is_macos = self.host.platform() == Platform::Macos;
        if is_macos {
            self.macos_library(bases);
        }
        for tool in TOOLCHAINS.iter().chain(if is_macos { MACOS_TOOLCHAINS } else { &[] }) {
            let mut roots = paths_in(tool.variables.iter().filter_map(value));
            // A cache has its rule before the host has the folder.
            let has_cache = tool.parts.iter().any(|(_, part)| matches!(part, Part::Layered));
            for &(base, path) in tool.defaults {
                match has_cache && base != Base::Cache {
                    true => roots.push(self.places.user.folder(self.host, base).join(path)),
                    false => roots.extend(bases.find(base, path, false)),
                }
            }
            for root in roots {
                for (inside, part) in tool.parts {
                    self.part(self.host.locate(&root.join(inside)), *part, tool.name);
                }
                known.push(root);
            }
        }
        for path in paths_in(ca_variables().filter_map(value)) {
            self.readable(self.host.locate(&path), "CA certificates");
        }
        let mut shown = Vec::new();
        for folder in paths_in(value(&"PATH")) {
            let is_managed =
                folder.parent().is_some_and(|root| known.iter().any(|k| root.starts_with(k)));
            self.programs(&folder, is_managed, &mut shown);
        }
    }

    /// A cache that the host lacks needs no rule: it is kept with the rest of the folder.
    fn caches(&mut self, bases: &BaseFolders) {
        let folder = self.host.locate(&self.places.user.folder(self.host, Base::Cache));
        if self.is_unsafe_to_show(&folder) {
            return;
        }
        if self.files.shows_host(&folder.real) {
            return self.part(folder, Part::Layered, "cache");
        }
        self.files.cache_folder = Some(folder.real.clone());
        self.files.show_built_in(folder, Effect::Temporary, "the workspace's own cache folder");
        for path in CACHES.iter().flat_map(|name| bases.find(Base::Cache, name, false)) {
            self.part(self.host.locate(&path), Part::Layered, "cache");
        }
    }

    fn macos_library(&mut self, bases: &BaseFolders) {
        let settings = self.host.locate(Path::new(MACOS_PIP_SETTINGS));
        self.part(settings, Part::Scrubbed(ConfigFormat::Lines), "pip settings");
        for folder in bases.find(Base::Home, MACOS_CACHE_FOLDER, false) {
            let host = self.host;
            let caches = CACHES.iter().map(|name| host.locate(&folder.join(name)));
            for found in caches.filter(|found| found.kind.is_some()) {
                self.part(found, Part::Layered, "cache");
            }
        }
    }

    fn part(&mut self, found: Located, part: Part, name: &'static str) {
        match (part, found.kind) {
            (Part::Read, _) => self.readable(found, name),
            (Part::Token, _) => self.secret(found, format!("{name} credentials")),
            (Part::Scrubbed(_) | Part::Private | Part::Without(_), None) => {}
            (Part::Without(start), _) => {
                let entries = self.host.entries(&found.real).into_iter().flatten();
                for (entry, _) in
                    entries.filter(|it| it.0.as_encoded_bytes().starts_with(start.as_bytes()))
                {
                    self.part(self.host.locate(&found.real.join(entry)), Part::Private, name);
                }
            }
            _ if self.is_unsafe_to_show(&found) => {}
            (Part::Private, Some(Kind::Folder)) => {
                self.files.show_built_in(found, Effect::Temporary, name)
            }
            // A cache that the host lacks needs a private folder to be mounted in.
            (Part::Layered, kind) if kind == Some(Kind::Folder) || self.can_add(&found) => {
                self.files.show(found, Rule::built_in(Effect::Layered, kind, name));
            }
            (Part::Scrubbed(format), Some(Kind::File)) => {
                let content = self.host.read(&found.real).unwrap_or_default();
                let copy = scrub(&content, format);
                self.files.show_scrubbed(self.host, found, copy, "settings without credentials");
            }
            _ => {}
        }
    }

    fn can_add(&self, found: &Located) -> bool {
        let is_kept = self.files.cache_folder.as_ref().is_some_and(|it| within(&found.real, it));
        found.kind.is_none() && !self.files.shows_host(&found.real) && !is_kept
    }

    /// Shows a folder on PATH, the installation around it, and those that its symlinks lead to.
    fn programs(&mut self, folder: &Path, is_managed: bool, shown: &mut Vec<PathBuf>) {
        let found = self.host.locate(folder);
        if found.kind != Some(Kind::Folder) || self.is_unsafe_to_show(&found) {
            return;
        }
        let real = found.real.clone();
        if shown.contains(&real) {
            return self.files.links.extend(found.links);
        }
        shown.push(real.clone());
        self.installation(&real);
        let settings = self.host.locate(&real.with_file_name(PREFIX_SETTINGS));
        if self.files.shows_host(&settings.real) {
            self.part(settings, Part::Scrubbed(ConfigFormat::Lines), "npm settings");
        }
        self.searched(found, "folder on PATH");
        // A distribution's own folders hold thousands of links, which stay within the system.
        if is_managed || system::is_reserved(&real) || within(&real, Path::new("/nix")) {
            return;
        }
        for (name, _) in
            self.host.entries(&real).into_iter().flatten().filter(|(_, kind)| *kind == Kind::Link)
        {
            let program = self.host.locate(&real.join(name));
            if program.kind == Some(Kind::File) && !self.could_be_planted(&program) {
                let folders =
                    program.links.iter().skip(1).map(|(link, _)| link).chain([&program.real]);
                folders
                    .filter_map(|path| path.parent())
                    .for_each(|folder| self.installation(folder));
                self.readable(program, "program on PATH");
            }
        }
    }

    fn searched(&mut self, found: Located, reason: &'static str) {
        let (real, is_folder) = (found.real.clone(), found.kind == Some(Kind::Folder));
        self.readable(found, reason);
        let is_systems = system::FOLDERS.iter().any(|folder| within(&real, Path::new(folder)));
        if is_folder
            && !is_systems
            && self.files.shows_host(&real)
            && !self.files.program_folders.contains(&real)
        {
            self.files.program_folders.push(real);
        }
    }

    /// Shows what the programs in a `bin` folder need beside it.
    fn installation(&mut self, programs: &Path) {
        let Some(prefix) = programs.parent().filter(|_| programs.ends_with("bin")) else { return };
        let prefix = self.host.locate(prefix);
        if self.files.shows_host(&prefix.real) || self.is_unsafe_to_show(&prefix) {
            return;
        }
        for part in PREFIX_PARTS.iter().chain(&["bin"]) {
            self.searched(self.host.locate(&prefix.real.join(part)), "toolchain on PATH");
        }
        let host = self.host;
        let marked =
            MARKED_PARTS.iter().filter(|parts| host.kind(&prefix.real.join(parts[0])).is_some());
        let is_installed = |parts: &&&[&str]| host.kind(&prefix.real.join(parts[2])).is_some();
        for part in marked.filter(is_installed).flat_map(|parts| &parts[1..]) {
            self.readable(host.locate(&prefix.real.join(part)), "toolchain on PATH");
        }
        // A virtual environment's interpreter is a link into the installation that it came from.
        if self.host.kind(&prefix.real.join("pyvenv.cfg")).is_some() {
            let python = self.host.locate(&programs.join("python"));
            if let Some(folder) = python.real.parent().filter(|_| !self.could_be_planted(&python)) {
                self.installation(folder);
                self.readable(python, "toolchain on PATH");
            }
        }
    }

    pub(super) fn secrets(&mut self, bases: &BaseFolders) {
        for CredentialStore(name, variables, defaults) in CREDENTIAL_STORES {
            let moved = paths_in(variables.iter().filter_map(|name| self.host.variable(name)));
            for path in
                defaults.iter().flat_map(|&(base, path)| bases.find(base, path, true)).chain(moved)
            {
                self.secret(self.host.locate(&path), *name);
            }
        }
        let ssh = Path::new(system::SSH);
        let host_keys = self.host.entries(ssh).into_iter().flatten().filter_map(|(name, _)| {
            name.to_str().filter(|name| name.ends_with("_key")).map(|name| ssh.join(name))
        });
        for path in system::SECRETS.iter().map(PathBuf::from).chain(host_keys) {
            self.secret(self.host.locate(&path), "system secret");
        }
        let state = self.host.locate(&self.places.state);
        let rule = Rule::built_in(Effect::Denied, Some(Kind::Folder), "Stockade's state folder");
        self.restrict(Located { kind: rule.kind, ..state }, rule);
    }

    pub(super) fn secret(&mut self, found: Located, reason: impl Into<Cow<'static, str>>) {
        // History is often switched off with a link to /dev/null.
        let is_data = matches!(found.kind, Some(Kind::File | Kind::Folder));
        self.files.reveals_credentials |=
            self.files.grants.iter().any(|grant| within(&grant.path, &found.real));
        if is_data
            && !self.files.is_granted(&found.real, false)
            && !within(&self.places.workspace, &found.real)
        {
            let kind = found.kind;
            self.restrict(found, Rule::built_in(Effect::Secret, kind, reason));
        }
    }
}

/// The absolute paths in some variables' values, each once.
fn paths_in<'a>(values: impl IntoIterator<Item = &'a OsStr>) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        values.into_iter().flat_map(split_paths).filter(|path| path.is_absolute()).collect();
    paths.dedup();
    paths
}
