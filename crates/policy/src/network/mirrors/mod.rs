//! Finds the mirrors that the user's own package managers are set to use.

mod formats;

use std::path::{Path, PathBuf};

use super::{Endpoint, Preset};
use crate::host::{Host, within};

/// A server named in the user's settings, which joins a preset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub(super) preset: &'static str,
    pub(super) endpoint: Endpoint,
    /// How many segments the path of its URL has.
    pub(super) depth: usize,
    /// The file or variable that names it.
    pub(super) source: String,
}

/// A file that may name mirrors. The caller reads it, unless it is inside the workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsFile {
    /// Where it would be.
    pub path: PathBuf,
    tool: Tool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tool {
    Pip,
    Uv,
    Npm,
    Cargo,
    NuGet,
    Gem,
    Bundler,
    Composer,
    Conda,
}

/// Each file's tool, the variable that holds its folder (or its whole path), and the rest.
const FILES: &[(Tool, &str, &str)] = &[
    (Tool::Pip, "", "/etc/pip.conf"),
    (Tool::Pip, "", "/etc/xdg/pip/pip.conf"),
    (Tool::Pip, "HOME", ".pip/pip.conf"),
    (Tool::Pip, "HOME", ".config/pip/pip.conf"),
    (Tool::Pip, "HOME", "Library/Application Support/pip/pip.conf"),
    (Tool::Pip, "XDG_CONFIG_HOME", "pip/pip.conf"),
    (Tool::Pip, "PIP_CONFIG_FILE", ""),
    (Tool::Uv, "", "/etc/uv/uv.toml"),
    (Tool::Uv, "HOME", ".config/uv/uv.toml"),
    (Tool::Uv, "XDG_CONFIG_HOME", "uv/uv.toml"),
    (Tool::Uv, "UV_CONFIG_FILE", ""),
    (Tool::Npm, "", "/etc/npmrc"),
    (Tool::Npm, "", "/usr/etc/npmrc"),
    (Tool::Npm, "", "/usr/local/etc/npmrc"),
    (Tool::Npm, "HOME", ".npmrc"),
    (Tool::Npm, "NPM_CONFIG_USERCONFIG", ""),
    (Tool::Cargo, "HOME", ".cargo/config"),
    (Tool::Cargo, "HOME", ".cargo/config.toml"),
    (Tool::Cargo, "CARGO_HOME", "config"),
    (Tool::Cargo, "CARGO_HOME", "config.toml"),
    (Tool::NuGet, "HOME", ".nuget/NuGet/NuGet.Config"),
    (Tool::NuGet, "HOME", ".config/NuGet/NuGet.Config"),
    (Tool::Gem, "", "/etc/gemrc"),
    (Tool::Gem, "HOME", ".gemrc"),
    (Tool::Bundler, "HOME", ".bundle/config"),
    (Tool::Composer, "HOME", ".composer/config.json"),
    (Tool::Composer, "HOME", ".config/composer/config.json"),
    (Tool::Composer, "XDG_CONFIG_HOME", "composer/config.json"),
    (Tool::Composer, "COMPOSER_HOME", "config.json"),
    (Tool::Conda, "", "/etc/conda/.condarc"),
    (Tool::Conda, "", "/etc/conda/condarc"),
    (Tool::Conda, "HOME", ".condarc"),
    (Tool::Conda, "CONDARC", ""),
];

/// Variables that hold URLs, by preset. Case is ignored, as npm ignores it.
const VARIABLES: &[(&str, &[&str])] = &[
    ("pypi", &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"]),
    ("pypi", &["UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"]),
    ("npm", &["NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"]),
    ("go", &["GOPROXY"]),
    ("rubygems", &["BUNDLE_MIRROR__ALL"]),
    ("huggingface", &["HF_ENDPOINT"]),
];

/// Where to look for the user's mirrors.
#[derive(Clone, Debug)]
pub struct MirrorSearch {
    pub(crate) home: PathBuf,
    /// What a command can write. A file that is there, or is linked from there, names no mirror.
    pub(crate) writable: Vec<PathBuf>,
}

impl MirrorSearch {
    /// Those of every preset.
    pub fn all(&self, host: &dyn Host) -> Vec<Mirror> {
        let is_writable = |path: &Path| self.writable.iter().any(|it| within(path, it));
        let of = |preset| Mirror::find(host, preset, &self.home, is_writable);
        Preset::ALL.iter().flat_map(of).collect()
    }
}

impl Mirror {
    /// The mirrors of `preset` in the user's variables, and in files that are not the command's.
    pub(crate) fn find(
        host: &dyn Host,
        preset: &Preset,
        home: &Path,
        is_the_commands: impl Fn(&Path) -> bool,
    ) -> Vec<Self> {
        let variable = |name: &str| match name {
            "HOME" => Some(home.to_owned()),
            _ => host.path_variable(name).map(Path::to_owned),
        };
        let read = |file: SettingsFile| {
            let found = host.locate(&file.path);
            found.kind.filter(|_| !found.way().any(&is_the_commands))?;
            // This drops a byte-order mark, and reads past a comment that is not UTF-8.
            Some(file.mirrors(&encoding_rs::UTF_8.decode(&host.read(&found.real)?).0))
        };
        let pairs = host.variables().iter().filter_map(|it| it.0.to_str().zip(it.1.to_str()));
        let named = pairs.flat_map(|(name, value)| Self::in_variable(name, value));
        let in_files = SettingsFile::of(preset, variable).into_iter().filter_map(read).flatten();
        named.chain(in_files).filter(|mirror| mirror.joins(preset)).collect()
    }

    pub(crate) fn joins(&self, preset: &Preset) -> bool {
        self.preset == preset.name()
    }

    /// The mirrors that one of the user's variables names.
    pub fn in_variable(name: &str, value: &str) -> Vec<Self> {
        let upper = name.to_ascii_uppercase();
        let cargo = upper.starts_with("CARGO_REGISTRIES_") && upper.ends_with("_INDEX");
        let listed = VARIABLES.iter().find(|(_, names)| names.contains(&upper.as_str()));
        let preset = listed.map(|entry| entry.0).or(cargo.then_some("crates"));
        preset.map_or_else(Vec::new, |preset| mirrors(preset, [value], &format!("${name}")))
    }
}

impl SettingsFile {
    /// The files that may add to `preset`, given the user's variables.
    pub fn of(preset: &Preset, variable: impl Fn(&str) -> Option<PathBuf>) -> Vec<Self> {
        let locate = |&(tool, base, rest): &(Tool, &str, &str)| {
            let path = match (base, rest) {
                ("", _) => Path::new(rest).to_owned(),
                (_, "") => variable(base)?,
                _ => variable(base)?.join(rest),
            };
            // A relative path would start in the workspace.
            path.is_absolute().then_some(Self { path, tool })
        };
        FILES.iter().filter(|file| file.0.preset() == preset.name()).filter_map(locate).collect()
    }

    /// The mirrors that this file's text names. What its tool couldn't read names none.
    pub fn mirrors(&self, text: &str) -> Vec<Mirror> {
        let values = match self.tool {
            Tool::Pip => formats::pip(text),
            Tool::Uv => formats::uv(text),
            Tool::Npm => formats::npm(text),
            Tool::Cargo => formats::cargo(text),
            Tool::NuGet => formats::nuget(text),
            Tool::Gem => formats::gem(text),
            Tool::Bundler => formats::bundler(text),
            Tool::Composer => formats::composer(text),
            Tool::Conda => formats::conda(text),
        };
        let (name, source) = (self.tool.preset(), self.path.display().to_string());
        let mut found = mirrors(name, values.iter().map(String::as_str), &source);
        // Settings that spell out the default must not turn the preset's paths into a whole host.
        found.retain(|it| !Preset::named(name).is_some_and(|preset| preset.shares(&it.endpoint)));
        found
    }
}

impl Tool {
    fn preset(self) -> &'static str {
        match self {
            Self::Pip | Self::Uv => "pypi",
            Self::Npm => "npm",
            Self::Cargo => "crates",
            Self::NuGet => "nuget",
            Self::Gem | Self::Bundler => "rubygems",
            Self::Composer => "composer",
            Self::Conda => "conda-forge",
        }
    }
}

fn mirrors<'a>(
    preset: &'static str,
    values: impl IntoIterator<Item = &'a str>,
    source: &str,
) -> Vec<Mirror> {
    let separators: &[char] = if preset == "go" { &[',', '|'] } else { &[' ', '\t', '\n'] };
    let words = values.into_iter().flat_map(|value| value.split(separators));
    let mirror = |word: &str| {
        // Drop what precedes the scheme: cargo's `sparse+`, uv's `name=`, a quote.
        let scheme = word[..word.find("://")?].rfind(['+', '=', '"', '\'']).map_or(0, |at| at + 1);
        let url = word[scheme..].trim_end_matches(['"', '\'']);
        let depth = url.split('/').skip(3).filter(|segment| !segment.is_empty()).count();
        Some(Mirror { preset, endpoint: Endpoint::of_url(url)?, depth, source: source.to_owned() })
    };
    words.filter_map(mirror).collect()
}
