//! The parts of a Mac that every command gets, and the secrets among them.

use std::env::split_paths;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Builder, Effect, Rule, system};
use crate::builtin::variables::ca_variables;
use crate::environment::Environment;
use crate::host::{Host, Kind, Located, within};
use crate::settings::Mode;

/// Read-only. Not all of `/System`, since every user's files are under it a second time, nor of
/// `/Library`, which has the keychains and other programs' data.
const FOLDERS: &[&str] = &[
    "/bin",
    "/sbin",
    "/usr",
    "/opt",
    "/nix",
    "/etc",
    "/private/etc",
    "/private/var/db/dyld",
    "/private/var/db/timezone",
    "/private/var/select",
    "/System/Cryptexes",
    "/System/Library",
    "/System/iOSSupport",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Fonts",
    "/Library/Frameworks",
    "/Library/Java",
    "/Library/Perl",
    "/Library/Python",
    "/Library/Ruby",
    "/Library/TeX",
    // Says that Xcode's licence was accepted.
    "/Library/Preferences/com.apple.dt.Xcode.plist",
];

/// Homebrew's folders are the user's own, and its services keep their data there.
const SECRETS: &[&str] = &[
    "/private/etc/master.passwd",
    "/private/var/db/dslocal",
    "/Library/Keychains",
    "/opt/homebrew/var",
    "/usr/local/var",
];

/// Like the folders above them, these belong to the system as a whole.
pub(super) const RESERVED: &[&str] = &[
    "/Applications",
    "/Library/Developer",
    "/System/Library",
    "/Volumes",
    "/private/etc",
    "/private/var/db",
    "/opt/homebrew/bin",
    "/opt/local/bin",
];

/// Second ways to every file, at which no other rule would be looked up.
const ALIASES: &[&str] = &["/.vol", "/.nofollow", "/.resolve", DATA_VOLUME];

/// Where the writable volume is mounted. Its folders are linked into `/`.
pub const DATA_VOLUME: &str = "/System/Volumes/Data";

/// What `xcode-select --switch` writes, the newer first, then the places that `xcrun` falls back to.
const DEVELOPER_FOLDERS: &[&str] = &[
    "/private/var/db/xcode_select_link",
    "/private/var/select/developer_dir",
    "/Applications/Xcode.app/Contents/Developer",
    "/Library/Developer/CommandLineTools",
];

/// Chooses another developer folder.
const DEVELOPER_VARIABLE: &str = "DEVELOPER_DIR";

/// Hides the `.pem` files of system folders, which no survey searches.
#[derive(Clone, Debug, Default)]
pub struct KeyRule {
    /// Where it holds.
    pub folders: Vec<PathBuf>,
    /// Where it doesn't: the surveyed folders, the grants, and what CA variables name.
    pub spared: Vec<PathBuf>,
}

impl KeyRule {
    /// The names of CA bundles.
    pub const BUNDLES: &[&str] = &[
        "ca-bundle.pem",
        "ca-certificates.pem",
        "cacert.pem",
        "cert.pem",
        "roots.pem",
        "tls-ca-bundle.pem",
    ];
    /// The names of folders of CA certificates: OpenSSL's and RubyGems'.
    pub const BUNDLE_FOLDERS: &[&str] = &["certs", "ssl_certs"];

    pub(crate) fn hides(&self, path: &Path) -> bool {
        let under = |folders: &[PathBuf]| folders.iter().any(|folder| within(path, folder));
        let is_listed = |list: &[&str], name: &OsStr| list.iter().any(|listed| name == *listed);
        under(&self.folders)
            && !under(&self.spared)
            && path.as_os_str().as_encoded_bytes().to_ascii_lowercase().ends_with(b".pem")
            && !path.file_name().is_some_and(|name| is_listed(Self::BUNDLES, name))
            && !path.iter().any(|name| is_listed(Self::BUNDLE_FOLDERS, name))
    }
}

impl Builder<'_> {
    /// The folders that a host lacks are listed too, so that any host can print the profile.
    pub(super) fn macos_system(&mut self, env: &Environment) {
        self.private_home();
        for found in FOLDERS.iter().map(|path| self.host.locate(Path::new(path))) {
            self.files.keys.folders.push(found.real.clone());
            self.files.show_built_in(found, Effect::Read, "system folder");
        }
        self.files.keys.folders.dedup();
        if let Some(found) = developer_folder(self.host, env) {
            self.readable(found, "Xcode's tools");
        }
        let named = ca_variables().filter_map(|name| env.get(name));
        let named = named.flat_map(|variable| split_paths(&variable.value));
        let named = named.filter(|path| path.is_absolute()).map(|path| self.host.locate(&path));
        let granted = self.files.grants.iter().map(|grant| grant.path.clone());
        let spared = granted.chain(named.map(|found| found.real));
        // As with any secret, a grant of a folder above the system's reveals nothing.
        let spared = spared.filter(|path| !system::is_reserved(path));
        self.files.keys.spared = spared.chain([self.places.workspace.clone()]).collect();
    }

    pub(super) fn macos_secrets(&mut self, mode: Mode) {
        for path in SECRETS.iter().filter(|_| mode != Mode::FullAccess) {
            self.secret(self.host.locate(Path::new(path)), "system secret");
        }
        for path in ALIASES.iter().map(Path::new) {
            if self.files.shows_host(path) {
                let reason = "a second way to other paths";
                self.files.insert(path, Rule::built_in(Effect::Denied, None, reason));
            }
        }
    }
}

/// The selected Xcode or Command Line Tools. Xcode's tools load frameworks from all of `Contents`.
fn developer_folder(host: &dyn Host, env: &Environment) -> Option<Located> {
    let named = env.get(DEVELOPER_VARIABLE).map(|variable| Path::new(&variable.value));
    let candidates = named.into_iter().chain(DEVELOPER_FOLDERS.iter().map(Path::new));
    let mut found = candidates.filter(|path| path.is_absolute()).map(|path| host.locate(path));
    let found = found.find(|found| found.kind == Some(Kind::Folder))?;
    let bundle = found.real.ancestors().find(|path| path.extension() == Some("app".as_ref()));
    let Some(bundle) = bundle else { return Some(found) };
    let mut contents = host.locate(&bundle.join("Contents"));
    contents.links.extend(found.links);
    Some(contents)
}
