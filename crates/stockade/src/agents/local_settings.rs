//! Makes "don't ask again" last, where the agent saves it to a protected file of the project.
//!
//! What the agent adds goes to its own settings for this workspace, which no unconfined run reads.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use stockade_jail::{Change, Judge, Source, Verdict, Write};

use super::folders::KeptFolder;
use super::settings::{self, MAX_BYTES, Table};

/// Takes the rename by which the agent saves that file, and leaves every other write to `guard`.
pub struct LocalSettings {
    pub guard: Arc<dyn Judge>,
    pub folder: KeptFolder,
    /// Where the agent was started, and each folder above it in the workspace, may have the file.
    pub files: Vec<PathBuf>,
}

impl LocalSettings {
    fn saved<'w>(&self, write: &Write<'w>) -> Option<Source<'w>> {
        let Change::Rename(source) = write.change else { return None };
        let is_draft = |name: &std::ffi::OsStr| name.to_string_lossy().contains(".tmp.");
        (self.files.iter().any(|it| it == write.path)
            && source.path.file_name().is_some_and(is_draft))
        .then_some(source)
    }

    fn keep(&self, path: &Path, source: &Source<'_>) -> io::Result<()> {
        // Opened by the command's own descriptor, a hidden file stays hidden.
        let handle = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&source.file));
        if !std::fs::metadata(&handle)?.is_file() || stockade_fs::status(source.path)?.shared {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut content = Vec::new();
        std::fs::File::open(handle)?.take(MAX_BYTES).read_to_end(&mut content)?;
        let saved = settings::parse(path, &content).map_err(io::Error::other)?;
        let present = stockade_fs::read(path, MAX_BYTES).unwrap_or_default();
        let mut added = difference(saved, &settings::parse(path, &present).unwrap_or_default());
        let project = path.ancestors().nth(2).unwrap_or(path);
        let lists =
            added.get_mut("permissions").and_then(Value::as_object_mut).into_iter().flatten();
        for rule in lists.filter_map(|(_, list)| list.as_array_mut()).flatten() {
            anchor(rule, project);
        }
        let name = self.folder.preset.settings.first().map_or("", |it| it.name);
        let mut own = settings::kept(&self.folder, name);
        settings::add(&mut own, added);
        settings::save(&self.folder, name, &own)
    }
}

/// What `saved` has and `present` lacks.
fn difference(mut saved: Table, present: &Table) -> Table {
    saved.retain(|key, value| present.get(key) != Some(value));
    for (key, value) in &mut saved {
        match (value, present.get(key)) {
            (Value::Object(inner), Some(Value::Object(old))) => {
                *inner = difference(std::mem::take(inner), old)
            }
            (Value::Array(items), Some(Value::Array(old))) => {
                items.retain(|item| !old.contains(item))
            }
            _ => {}
        }
    }
    saved
}

/// In a rule for files, one slash starts at the folder that the settings are for, and two at the root.
fn anchor(rule: &mut Value, project: &Path) {
    let parts = rule.as_str().and_then(|text| text.split_once("(/"));
    if let Some((tool @ ("Read" | "Edit" | "Write"), rest)) =
        parts.filter(|it| !it.1.starts_with('/'))
    {
        *rule = format!("{tool}(/{}/{rest}", project.display()).into();
    }
}

impl Judge for LocalSettings {
    fn lock_folder(&self) -> &Path {
        self.guard.lock_folder()
    }

    fn concerns(&self, write: &Write<'_>) -> bool {
        self.guard.concerns(write)
    }

    fn judge(&self, write: &Write<'_>) -> Verdict {
        match self.saved(write).map(|source| self.keep(write.path, &source)) {
            Some(Ok(())) => Verdict::Done,
            _ => self.guard.judge(write),
        }
    }

    fn settle(&self) -> bool {
        self.guard.settle()
    }
}
