//! Finds the mirrors that the user's own package managers are set to use.

use std::path::{Path, PathBuf};

use toml::Value;

use super::{Endpoint, Preset};
use crate::host::{Host, within};

/// A server named in the user's settings, which joins a preset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub(super) preset: &'static str,
    pub(super) endpoint: Endpoint,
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
];

/// Variables that hold URLs, by preset. Case is ignored, as npm ignores it.
const VARIABLES: &[(&str, &[&str])] = &[
    ("pypi", &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"]),
    ("pypi", &["UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"]),
    ("npm", &["NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"]),
    ("go", &["GOPROXY"]),
    ("huggingface", &["HF_ENDPOINT"]),
];

const INDEX_KEYS: [&str; 3] = ["index-url", "extra-index-url", "find-links"];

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
            let mut way = found.links.iter().map(|link| &link.0).chain([&found.real]);
            found.kind.filter(|_| !way.any(|path| is_the_commands(path)))?;
            Some(file.mirrors(&String::from_utf8_lossy(&host.read(&found.real)?)))
        };
        let text = host.variables().iter().filter_map(|it| it.0.to_str().zip(it.1.to_str()));
        let named = text.flat_map(|(name, value)| Self::in_variable(name, value));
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
        let (preset, source) = (self.tool.preset(), self.path.display().to_string());
        let document = || text.parse().map(Value::Table).ok();
        match self.tool {
            Tool::Pip => mirrors(preset, pip_urls(text), &source),
            Tool::Npm => mirrors(preset, npm_urls(text), &source),
            Tool::Uv => mirrors(preset, document().iter().flat_map(uv_urls), &source),
            Tool::Cargo => mirrors(preset, document().iter().flat_map(cargo_urls), &source),
        }
    }
}

impl Tool {
    fn preset(self) -> &'static str {
        match self {
            Self::Pip | Self::Uv => "pypi",
            Self::Npm => "npm",
            Self::Cargo => "crates",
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
    let endpoints = words.filter_map(|word| {
        // Drop what precedes the scheme: cargo's `sparse+`, uv's `name=`, a quote.
        let scheme = word[..word.find("://")?].rfind(['+', '=', '"', '\'']).map_or(0, |at| at + 1);
        Endpoint::of_url(word[scheme..].trim_end_matches(['"', '\'']))
    });
    endpoints.map(|endpoint| Mirror { preset, endpoint, source: source.to_owned() }).collect()
}

/// A value goes on over the lines that are indented further than its key.
fn pip_urls(text: &str) -> Vec<&str> {
    let mut urls = Vec::new();
    let mut key: Option<(usize, bool)> = None;
    for line in text.lines() {
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        let indent = line.len() - line.trim_start().len();
        if let Some((_, wanted)) = key.filter(|key| indent > key.0) {
            urls.extend(wanted.then_some(content));
            continue;
        }
        key = content.split_once(['=', ':']).map(|(name, value)| {
            let name = name.trim().to_ascii_lowercase().replace('_', "-");
            let wanted = INDEX_KEYS.contains(&name.as_str());
            urls.extend(wanted.then_some(value));
            (indent, wanted)
        });
    }
    urls
}

fn npm_urls(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        let key = key.trim();
        let wanted = key == "registry" || (key.starts_with('@') && key.ends_with(":registry"));
        value.split_whitespace().next().filter(|_| wanted)
    })
}

fn uv_urls(document: &Value) -> impl Iterator<Item = &str> {
    let tables = [Some(document), document.get("pip")].into_iter().flatten();
    let plain = tables.flat_map(|table| INDEX_KEYS.iter().flat_map(|key| items(table.get(key))));
    let named = items(document.get("index")).iter().filter_map(|index| index.get("url"));
    plain.chain(named).filter_map(Value::as_str)
}

fn cargo_urls(document: &Value) -> impl Iterator<Item = &str> {
    [("source", "registry"), ("registries", "index")].into_iter().flat_map(|(table, key)| {
        let entries = document.get(table).and_then(Value::as_table).into_iter().flatten();
        entries.filter_map(move |(_, entry)| entry.get(key)?.as_str())
    })
}

fn items(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(values)) => values,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}
