//! A Mac that is a list of paths.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use stockade_jail::seatbelt::{ProfileContext, profile};
use stockade_policy::{Host, Kind, Places, Platform, Policy, Settings, Source};

pub const WORKSPACE: &str = "/Users/me/app";
pub const SCRATCH: &str = "/Users/me/.local/state/stockade/scratch/RUN";

const FILES: &[&str] = &[
    "/Applications/Xcode-beta.app/Contents/Developer/usr/bin/git",
    "/Applications/Xcode-beta.app/Contents/SharedFrameworks/DVT",
    "/Applications/Xcode.app/Contents/Developer/usr/bin/git",
    "/Library/Keychains/System.keychain",
    "/System/Library/CoreServices/SystemVersion.plist",
    "/System/Volumes/Data/Users/me/notes",
    "/Users/me/.cargo/bin/cargo",
    "/Users/me/.cargo/credentials.toml",
    "/Users/me/.cargo/registry/index",
    "/Users/me/.npmrc",
    "/Users/me/.ssh/id_ed25519",
    "/Users/me/.ssh/known_hosts",
    "/Users/me/Library/Application Support/go/env",
    "/Users/me/Library/Application Support/pip/pip.conf",
    "/Users/me/Library/Caches/com.apple.Safari/page",
    "/Users/me/Library/Caches/pip/wheel",
    "/Users/me/Library/Keychains/login.keychain-db",
    "/Users/me/app/private/cacert.pem",
    "/Users/me/app/src/main.c",
    "/Users/me/notes",
    "/bin/bash",
    "/opt/homebrew/bin/node",
    "/opt/homebrew/etc/ca-certificates/cert.pem",
    "/opt/homebrew/etc/nginx/cert.pem",
    "/opt/homebrew/etc/nginx/server.pem",
    "/opt/homebrew/var/postgresql/data",
    "/opt/local/bin/port",
    "/private/etc/ssl/cert.pem",
    "/private/etc/ssl/certs/root.pem",
    "/private/etc/ssl/company.pem",
    "/private/tmp/other",
    "/usr/bin/git",
];

const LINKS: &[(&str, &str)] = &[
    ("/etc", "private/etc"),
    ("/tmp", "private/tmp"),
    ("/var", "private/var"),
    ("/private/var/db/xcode_select_link", "/Applications/Xcode-beta.app/Contents/Developer"),
];

pub struct Mac {
    pub variables: Vec<(OsString, OsString)>,
    kinds: BTreeMap<&'static Path, Kind>,
}

impl Mac {
    /// As a program that was launched from the desktop finds it.
    pub fn new() -> Self {
        let files = FILES.iter().map(|path| (Path::new(path), Kind::File));
        let mut kinds: BTreeMap<_, _> =
            files.chain(LINKS.iter().map(|(path, _)| (Path::new(path), Kind::Link))).collect();
        let folders: Vec<_> = kinds.keys().flat_map(|path| path.ancestors().skip(1)).collect();
        kinds.extend(folders.into_iter().map(|folder| (folder, Kind::Folder)));
        let variables = [("HOME", "/Users/me"), ("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")];
        Self { variables: variables.map(|(name, value)| (name.into(), value.into())).into(), kinds }
    }

    pub fn paths(&self) -> impl Iterator<Item = (&'static Path, Kind)> {
        self.kinds.iter().map(|(path, kind)| (*path, *kind))
    }

    /// `None` if the settings are refused.
    pub fn resolve(&self, settings: Settings) -> Option<Policy> {
        let places = Places::choose(self, WORKSPACE.into(), None, None, None).unwrap();
        let settings = Settings { source: Source::Flag, ..settings };
        let mut policy = Policy::resolve(self, places, &[settings]).ok()?;
        policy.without_mounts(self);
        policy.proxy_port = (!policy.network.grants().is_empty()).then_some(50123);
        Some(policy)
    }

    /// The policy for the content of a policy file.
    pub fn policy(&self, toml: &str) -> Policy {
        self.resolve(Settings::from_file(Path::new("/policy.toml"), toml.as_bytes()).unwrap())
            .unwrap()
    }
}

pub fn text(policy: &Policy) -> String {
    let own = ProfileContext {
        folders: &[SCRATCH.into()],
        terminal: Some(Path::new("/dev/ttys003")),
        marks: Some(["stockade.RUN.inside", "stockade.RUN.outside"]),
    };
    profile(policy, &own)
}

impl Host for Mac {
    fn variables(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    fn ids(&self) -> (u32, u32) {
        (501, 20)
    }

    fn platform(&self) -> Platform {
        Platform::Macos
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        self.kinds.get(self.spelling(path)?.as_path()).copied()
    }

    fn spelling(&self, path: &Path) -> Option<PathBuf> {
        self.kinds.keys().find(|known| known.as_os_str().eq_ignore_ascii_case(path)).map(Into::into)
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        LINKS.iter().find(|(link, _)| path == *link).map(|(_, target)| target.into())
    }

    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>> {
        let inside = self.paths().filter(|(path, _)| path.parent() == Some(folder));
        Some(inside.map(|(path, kind)| (path.file_name().unwrap().into(), kind)).collect())
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        (self.kind(path) == Some(Kind::File))
            .then(|| "//registry.example/:_authToken=secret\n".into())
    }
}
