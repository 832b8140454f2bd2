//! The packages that a run installed, by the files that appeared.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use stockade_history::{ChangedFile, Span};

use crate::Package;

/// No larger manifest or lock file is read.
const MAX_BYTES: u64 = 64 << 20;

/// Names and versions.
type Versions = BTreeSet<(String, String)>;

/// A lock file's name, its manager, and its reader.
type Lock = (&'static str, &'static str, fn(&str) -> Option<Versions>);

const LOCKS: &[Lock] = &[
    ("Cargo.lock", "cargo", toml_lock),
    ("Gemfile.lock", "bundler", gemfile_lock),
    ("go.mod", "go", go_mod),
    ("package-lock.json", "npm", npm_lock),
    ("poetry.lock", "poetry", toml_lock),
    ("uv.lock", "uv", toml_lock),
];

/// What tells that a `node_modules` is not npm's, from the folder that holds it.
const NODE_MANAGERS: [(&str, &str); 5] = [
    ("node_modules/.pnpm", "pnpm"),
    ("node_modules/.yarn-integrity", "yarn"),
    ("node_modules/.yarn-state.yml", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
];

/// Sorted by manager and name.
pub fn installed(span: &Span, workspace: &Path) -> Vec<Package> {
    let mut found = BTreeMap::new();
    for file in span.files() {
        let Some((manager, versions)) = of_file(&file, workspace) else { continue };
        for (name, version) in versions {
            // Python's installers spell one name in several ways.
            let key = (name.to_lowercase().replace(['_', '.'], "-"), version.clone());
            found.entry(key).or_insert(Package {
                manager: manager.clone(),
                name,
                version: Some(version),
            });
        }
    }
    let mut packages = Vec::from_iter(found.into_values());
    packages.sort_by(|one, other| one.manager.cmp(&other.manager));
    packages
}

fn of_file(file: &ChangedFile<'_>, workspace: &Path) -> Option<(String, Versions)> {
    let path = file.path();
    let (name, folder) = (path.file_name()?.to_str()?, path.parent()?);
    let added = |read: fn(&str) -> Option<Versions>| {
        let [before, after] = file.read(MAX_BYTES)?.map(|it| read(&String::from_utf8_lossy(&it)));
        Some(&after? - &before.unwrap_or_default())
    };
    let is_installed = || folder.iter().any(|it| it == "node_modules" || it == "site-packages");
    match name {
        "METADATA"
            if folder.extension()? == "dist-info" && !folder.iter().any(|it| it == "_vendor") =>
        {
            let installer = stockade_fs::read(&workspace.join(folder).join("INSTALLER"), 100)
                .unwrap_or_default();
            let installer = String::from_utf8_lossy(&installer).to_lowercase();
            Some((installer.split_whitespace().next().unwrap_or("pip").into(), added(metadata)?))
        }
        "package.json" => {
            let above = folder.parent()?;
            let is_scoped = above.file_name()?.as_encoded_bytes().starts_with(b"@");
            (if is_scoped { above.parent()? } else { above })
                .ends_with("node_modules")
                .then_some(())?;
            let project = workspace.join(
                folder.ancestors().filter(|it| it.ends_with("node_modules")).last()?.parent()?,
            );
            let manager = NODE_MANAGERS.iter().find(|(sign, _)| project.join(sign).exists());
            Some((manager.map_or("npm", |it| it.1).into(), added(manifest)?))
        }
        _ => {
            let (_, manager, read) = LOCKS.iter().find(|lock| lock.0 == name && !is_installed())?;
            Some(((*manager).into(), added(*read)?))
        }
    }
}

fn metadata(text: &str) -> Option<Versions> {
    let field =
        |name| text.lines().find_map(|line| line.strip_prefix(name)).map(|it| it.trim().to_owned());
    Some([(field("Name:")?, field("Version:")?)].into())
}

fn manifest(text: &str) -> Option<Versions> {
    #[derive(Deserialize)]
    struct Manifest {
        name: String,
        version: String,
    }
    let Manifest { name, version } = serde_json::from_str(text).ok()?;
    Some([(name, version)].into())
}

/// The project's own packages are listed too, with no source or a local one.
fn toml_lock(text: &str) -> Option<Versions> {
    #[derive(Deserialize)]
    struct Entry {
        name: String,
        version: Option<String>,
        source: Option<toml::Value>,
    }
    #[derive(Deserialize)]
    struct Lock {
        package: Vec<Entry>,
        /// Poetry has this, and gives a source only where it is unusual.
        metadata: Option<toml::Table>,
    }
    let Lock { package, metadata } = toml::from_str(text).ok()?;
    let is_poetry = metadata.is_some_and(|it| it.contains_key("content-hash"));
    let is_own =
        |source: &toml::Value| ["editable", "virtual"].iter().any(|key| source.get(key).is_some());
    let others =
        package.into_iter().filter(|it| it.source.as_ref().map_or(is_poetry, |it| !is_own(it)));
    Some(others.filter_map(|it| Some((it.name, it.version?))).collect())
}

fn npm_lock(text: &str) -> Option<Versions> {
    #[derive(Deserialize)]
    struct Entry {
        name: Option<String>,
        version: Option<String>,
        /// One for another platform is listed, and not installed.
        #[serde(default)]
        optional: bool,
    }
    #[derive(Deserialize)]
    struct Lock {
        packages: BTreeMap<String, Entry>,
    }
    let package = |(path, entry): (String, Entry)| {
        let name = path.rsplit_once("node_modules/").filter(|_| !entry.optional)?.1.into();
        Some((entry.name.unwrap_or(name), entry.version?))
    };
    Some(
        serde_json::from_str::<Lock>(text).ok()?.packages.into_iter().filter_map(package).collect(),
    )
}

fn go_mod(text: &str) -> Option<Versions> {
    let mut is_in_block = false;
    let required = |line: &str| {
        let words = Vec::from_iter(line.split("//").next()?.split_whitespace());
        match words[..] {
            [verb, "("] => is_in_block = verb == "require",
            [")"] => is_in_block = false,
            ["require", name, version] => return Some((name.into(), version.into())),
            [name, version] if is_in_block => return Some((name.into(), version.into())),
            _ => {}
        }
        None
    };
    Some(text.lines().filter_map(required).collect())
}

/// A gem is indented by four spaces, and what it needs by six.
fn gemfile_lock(text: &str) -> Option<Versions> {
    let gem = |line: &str| {
        let (name, version) = line.strip_prefix("    ")?.strip_suffix(')')?.split_once(" (")?;
        (!name.starts_with(' ')).then(|| (name.into(), version.into()))
    };
    Some(text.lines().filter_map(gem).collect())
}
