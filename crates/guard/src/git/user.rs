//! The user's own git settings.

use std::path::{Path, PathBuf};

use stockade_fs::resolve;

use super::config::{Config, MAX_INCLUDE_DEPTH, Section};

/// Settings that name a file or folder which git must be able to read.
const NAMING_PATHS: &[(&str, &str)] = &[
    ("core", "attributesfile"),
    ("core", "excludesfile"),
    ("core", "hookspath"),
    ("commit", "template"),
    ("init", "templatedir"),
];

/// The system's and the user's git config, as a command may see it.
#[derive(Clone, Debug, Default)]
pub struct UserGitConfig {
    /// Each file that exists, by the path at which git looks for it, without its credentials.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The absolute paths that these settings name and git reads. They may not exist.
    pub paths: Vec<PathBuf>,
    /// Every file that git would read if it existed.
    pub sources: Vec<PathBuf>,
    /// Every `core.hooksPath`, under any condition.
    pub(crate) hooks: Vec<PathBuf>,
    pub(crate) templates: Vec<PathBuf>,
    pub(crate) excludes: Option<PathBuf>,
    pub(crate) with_url: Vec<Section>,
    /// Whether Git LFS is set up.
    pub(crate) has_lfs: bool,
    replaces_paths: bool,
    /// The files that git reads at the host's own path even where `$HOME` is a substitute.
    fixed: Vec<PathBuf>,
}

/// Reads `files`, given in git's order (system, XDG, `~/.gitconfig`), and all that they include.
/// `config_home` is `$XDG_CONFIG_HOME` or `~/.config`, which holds git's default ignore file.
/// Unless the back end `replaces_paths`, a file without credentials is left as it is.
pub fn user_git_config(
    files: &[PathBuf],
    home: Option<&Path>,
    config_home: Option<&Path>,
    replaces_paths: bool,
) -> UserGitConfig {
    let mut user = UserGitConfig { replaces_paths, ..UserGitConfig::default() };
    if let Some(folder) = config_home {
        user.excludes = Some(folder.join("git/ignore"));
        user.paths = vec![folder.join("git/ignore"), folder.join("git/attributes")];
    }
    for file in files {
        user.fixed.extend(home.filter(|home| !file.starts_with(home)).map(|_| file.clone()));
        user.read(file, home, 0, false);
    }
    user
}

impl UserGitConfig {
    /// Has the includes that depend on the `workspace`'s path hold where a command sees it.
    pub fn follow_placement(&mut self, home: &Path, workspace: &Path, shown: &Path) {
        self.rewrite(|config, path| config.with_sandbox_includes((path, home), workspace, shown));
    }

    /// Has the includes that depend on the `home` folder's path hold where `$HOME` is a substitute.
    pub fn follow_substitute_home(&mut self, home: &Path) {
        self.rewrite(|config, path| config.with_absolute_includes((path, home)));
    }

    fn rewrite(&mut self, change: impl Fn(Config, &Path) -> Option<Vec<u8>>) {
        for (path, content) in &mut self.files {
            let may_change = self.replaces_paths || !self.fixed.contains(path);
            let config = may_change.then(|| Config::parse(content.clone())).flatten();
            if let Some(changed) = config.and_then(|it| change(it, path)) {
                *content = changed;
            }
        }
    }

    fn read(&mut self, path: &Path, home: Option<&Path>, depth: usize, conditional: bool) {
        if depth > MAX_INCLUDE_DEPTH || self.sources.iter().any(|source| source == path) {
            return;
        }
        self.sources.push(path.into());
        if path.symlink_metadata().is_err() {
            return;
        }
        let Some(config) = Config::read(&resolve(path).end) else { return };
        // Seatbelt can show only the file itself at its path, and git stops at one that it can't read.
        let is_shown = !self.replaces_paths && !config.has_credentials();
        let content = if is_shown { config.text.clone() } else { config.redacted(|_| true) };
        self.files.push((path.into(), content));
        self.with_url.extend(config.with_url());
        for setting in &config.settings {
            let key = &setting.key;
            self.has_lfs |= key.section == "filter" && key.subsection.as_deref() == Some(b"lfs");
            let Some(named) = setting.path(home) else { continue };
            if key.is_include() {
                let included = path.with_file_name("").join(named);
                if setting.value.as_ref().is_some_and(|it| it.starts_with(b"/")) {
                    self.fixed.push(included.clone());
                }
                self.read(&included, home, depth + 1, conditional || key.subsection.is_some());
                continue;
            }
            if named.is_absolute()
                && NAMING_PATHS.iter().any(|(section, name)| key.is(section, name))
            {
                self.paths.push(named.clone());
            }
            if key.is("core", "hookspath") {
                self.hooks.push(named);
            } else if key.is("init", "templatedir") && named.is_absolute() {
                self.templates.push(named);
            } else if key.is("core", "excludesfile") && !conditional {
                self.excludes = Some(named);
            }
        }
    }
}
