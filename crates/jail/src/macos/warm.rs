//! Fills a layer's caches with clones of the host's, which APFS makes without copying any data.
//!
//! A clone still takes time for each file. So a large cache waits until a project can use it.

use std::fs;
use std::io;
use std::path::Path;

use stockade_fs::state::private_folders;
use stockade_fs::{FileKind, Folder};
use stockade_policy::Policy;
use stockade_policy::files::Files;

use super::darwin;
use super::scratch::remove;

/// A cache with more names is large.
const SMALL: usize = 500;
/// What a cache's note says while it waits. Any other note says that it needs nothing more.
const WAITING: &[u8] = b"large";

/// Parts of the paths of an ecosystem's caches, and the files that mark its projects.
#[rustfmt::skip]
const ECOSYSTEMS: &[(&[&str], &[&str])] = &[
    (&["cargo", "sccache"], &["Cargo.toml"]),
    (&["npm", "yarn", "bun", "node", "deno", "cypress", "electron", "playwright", "prisma", "puppeteer", "typescript"],
        &["package.json", "deno.json"]),
    (&["pip", "/uv", "poetry", "pdm", "hatch", "virtualenv", "huggingface", "torch", "playwright"],
        &["pyproject.toml", "requirements.txt", "setup.py", "Pipfile"]),
    (&["pre-commit"], &[".pre-commit-config.yaml"]),
    (&["/go/", "/go-", "golang"], &["go.mod", "go.work"]),
    (&[".m2"], &["pom.xml"]),
    (&["gradle"], &["settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"]),
    (&["coursier"], &["build.sbt"]),
    (&["nuget", "dotnet"], &[".sln", ".slnx", ".csproj", ".fsproj"]),
    (&["composer"], &["composer.json"]),
    (&["ccache", "vcpkg"], &["CMakeLists.txt", "Makefile", "meson.build"]),
    (&["zig"], &["build.zig"]),
];

/// Clones the host's `cache` to `place`, unless that has been done or commands have filled it.
/// `note` is a path that no command can reach. A cache that can't be cloned starts empty.
pub fn warm(policy: &Policy, cache: &Path, place: &Path, note: &Path) -> io::Result<()> {
    let noted = fs::read(note).ok();
    if noted.as_ref().is_some_and(|it| it != WAITING) {
        return Ok(());
    }
    let is_due = is_used(policy, cache) || noted.is_none() && is_small(cache);
    private_folders(note.parent().unwrap_or(note))?;
    if is_due && fs::read_dir(place).map_or(true, |mut names| names.next().is_none()) {
        let staged = note.with_file_name(format!("staged-{}", stockade_fs::unique()));
        let _ = clone_shown(&policy.files, cache, &staged).and_then(|()| put(&staged, place));
        remove(&staged)?;
    }
    fs::write(note, if is_due { b"" } else { WAITING })
}

/// Whether the workspace or the current folder has a project that uses `cache`.
fn is_used(policy: &Policy, cache: &Path) -> bool {
    let in_home = policy.places.user.homes.iter().find_map(|home| cache.strip_prefix(home).ok());
    let path = in_home.unwrap_or(cache);
    let path = format!("/{}", path.to_string_lossy().to_lowercase());
    let fitting = ECOSYSTEMS.iter().filter(|it| it.0.iter().any(|part| path.contains(part)));
    let markers = Vec::from_iter(fitting.flat_map(|it| it.1));
    let folders = [&policy.places.workspace, &policy.places.current];
    let mut names = folders.into_iter().flat_map(|it| stockade_fs::list(it).unwrap_or_default());
    names.any(|(name, _)| markers.iter().any(|it| name.as_encoded_bytes().ends_with(it.as_bytes())))
}

fn is_small(cache: &Path) -> bool {
    let mut count = 0;
    stockade_fs::walk(cache, |_, _| {
        count += 1;
        count <= SMALL
    });
    count <= SMALL
}

/// Leaves out what commands may not read.
fn clone_shown(files: &Files, from: &Path, to: &Path) -> io::Result<()> {
    if !files.has_rules_under(from) {
        return darwin::clone_tree(from, to);
    }
    fs::create_dir(to)?;
    for (name, kind) in stockade_fs::list(from)? {
        if files.shows_host(&from.join(&name)) && kind != FileKind::Socket {
            clone_shown(files, &from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

/// Follows no symlink that a command has left on the way, and replaces only an empty folder.
fn put(staged: &Path, place: &Path) -> io::Result<()> {
    let (from, name) = Folder::parent_of(staged)?;
    let to = Folder::create(place.parent().unwrap_or(place))?;
    Ok(rustix::fs::renameat(&from, name, &to, place.file_name().unwrap_or_default())?)
}
