//! The kept runs. A run's file has four frames: the run, its blobs, its report and its edits.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use stockade_fs::{Context, as_bytes, as_path};

use super::Store;
use super::codec::{Coded, coded, encode, put_frame};
use crate::report::{self, Summary};
use crate::scan::folders::git_folder_of;
use crate::tree::{Blob, Content, Edit, Reason};
use crate::{Error, Result, Secrets};

/// A kept run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// As given to [`Recorder::begin`](crate::Recorder::begin).
    pub id: String,
    /// What was run.
    pub command: String,
    /// The run that this one undid.
    pub undoes: Option<String>,
    /// In nanoseconds since 1970.
    pub started: u64,
    /// In nanoseconds since 1970.
    pub ended: u64,
    /// Another job ran at the same time.
    pub overlapped: bool,
    /// Stockade was killed or failed. Its changes are all those up to the time that this was noticed.
    pub interrupted: bool,
}

coded!(Run: id, command, undoes, started, ended, overlapped, interrupted);

#[derive(Clone, Copy)]
enum Part {
    Run,
    Blobs,
    Report,
    Edits,
}

/// The kept runs of one workspace. Reading them changes nothing.
#[derive(Clone, Debug)]
pub struct History {
    pub(crate) store: Store,
    workspace: PathBuf,
}

impl History {
    /// `state` is this workspace's own folder in the state folder.
    pub fn new(workspace: &Path, state: &Path) -> Self {
        Self { store: Store::at(state), workspace: workspace.into() }
    }

    /// The history in a workspace's own folder in the state folder, if it has one.
    pub fn kept_in(state: &Path) -> Option<Self> {
        let workspace = std::fs::read(Store::at(state).path.join(super::WORKSPACE)).ok()?;
        Some(Self::new(as_path(&workspace), state))
    }

    /// Whose it is.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// When a run was last kept or dropped.
    pub fn changed(&self) -> Option<std::time::SystemTime> {
        self.store.path.join("runs").metadata().ok()?.modified().ok()
    }

    /// Whether it keeps no run.
    pub fn is_empty(&self) -> bool {
        !self.store.path.join("runs").read_dir().is_ok_and(|mut runs| runs.next().is_some())
    }

    /// Whether a run is going or was killed, in which case [`Recorder::recover`] may add to these.
    ///
    /// [`Recorder::recover`]: crate::Recorder::recover
    pub fn may_lack_runs(&self) -> bool {
        super::Activity::is_any_busy(&self.store)
    }

    /// The latest first. A damaged one is passed over.
    pub fn runs(&self) -> Result<Vec<Run>> {
        Ok(self.store.run_files()?.iter().filter_map(|path| read(path, Part::Run).ok()).collect())
    }

    /// The latest `count` of those that ended before a time. The others are not read.
    pub fn ended_before(&self, time: u64, count: usize) -> Result<Vec<Run>> {
        let (files, bound) = (self.store.run_files()?, format!("{time:016x}"));
        let earlier = files.iter().skip_while(|path| path.file_name() > Some(bound.as_ref()));
        Ok(earlier.filter_map(|path| read(path, Part::Run).ok()).take(count).collect())
    }

    /// The run whose id is `id` or starts with it, or else the latest.
    pub fn find(&self, id: Option<&str>) -> Result<Run> {
        // A whole id is found by its file's name, however many runs are kept.
        if let Some(end) = id.map(name_end)
            && let Some(path) =
                self.store.run_files()?.iter().find(|it| as_bytes(it).ends_with(end.as_bytes()))
            && let Ok(run) = read(path, Part::Run)
        {
            return Ok(run);
        }
        let mut runs = self.runs()?;
        let Some(id) = id else { return runs.into_iter().next().ok_or(Error::NoRuns) };
        let start = id.to_ascii_uppercase();
        runs.retain(|run| !id.is_empty() && run.id.to_ascii_uppercase().starts_with(&start));
        match runs.iter().position(|run| run.id == id) {
            Some(exact) => Ok(runs.swap_remove(exact)),
            None if runs.len() > 1 => Err(Error::AmbiguousRun(id.into())),
            None => runs.pop().ok_or_else(|| Error::UnknownRun(id.into())),
        }
    }

    /// What the caller gave when the run finished. Empty for an interrupted run.
    pub fn report(&self, run: &Run) -> Result<String> {
        Ok(read(&self.store.run_path(run), Part::Report)?)
    }

    /// What the run changed.
    pub fn summary(&self, run: &Run) -> Result<Summary> {
        Ok(Summary::of(&self.edits(run)?))
    }

    /// The run's changes as a unified diff, without git's own files. It is not yet safe for a
    /// terminal. What is among `secrets` today is not shown, although it was kept.
    pub fn diff(&self, run: &Run, secrets: &Secrets) -> Result<String> {
        let _held = self.store.hold()?;
        Ok(report::unified(&self.edits(run)?, &self.store, &self.hider(secrets)?)?)
    }

    /// The stored copy of a file as the run left it, unless `diff` would not show that file.
    pub fn content(&self, run: &Run, path: &str, secrets: &Secrets) -> Result<File> {
        let (_held, edits) = (self.store.hold()?, self.edits(run)?);
        let refuse = |why| Err(Error::NotShown(path.into(), why));
        let edit = edits.iter().find(|edit| String::from_utf8_lossy(&edit.path) == path);
        let Some((edit, node)) = edit.and_then(|edit| Some((edit, edit.after.as_ref()?))) else {
            return refuse("that run left no such file");
        };
        match &node.content {
            _ if git_folder_of(&edit.path).is_some() => refuse("it is git's own"),
            _ if self.hider(secrets)?(as_path(&edit.path)) => refuse(Reason::Hidden.describe()),
            Content::File(hash) => Ok(self.store.open_blob(hash)?),
            Content::Unkept(reason) => refuse(reason.describe()),
            _ => refuse("it is not a regular file"),
        }
    }

    /// Whether `secrets`, or those of the latest run, hide a path in the workspace.
    fn hider(&self, secrets: &Secrets) -> Result<impl Fn(&Path) -> bool> {
        let secrets = secrets.and(&self.store.terms()?.secrets);
        Ok(move |path: &Path| secrets.hides(&self.workspace, &self.workspace.join(path)))
    }

    pub(crate) fn edits(&self, run: &Run) -> stockade_fs::Result<Vec<Edit>> {
        read(&self.store.run_path(run), Part::Edits)
    }
}

impl Store {
    /// Gives the size of the record and of the content that it names.
    pub fn keep(&self, run: &Run, report: String, edits: &Vec<Edit>) -> stockade_fs::Result<u64> {
        let nodes = edits.iter().flat_map(|edit| edit.before.iter().chain(&edit.after));
        let blobs: Vec<_> = nodes.filter_map(|node| node.blob()).collect();
        let mut bytes = Vec::new();
        for part in [encode(run), encode(&blobs), encode(&report), encode(edits)] {
            put_frame(&part, &mut bytes);
        }
        let path = self.run_path(run);
        let temporary = path.with_extension("new");
        let saved =
            std::fs::write(&temporary, &bytes).and_then(|()| std::fs::rename(&temporary, &path));
        saved.inspect_err(|_| drop(std::fs::remove_file(&temporary))).doing("write", &path)?;
        Ok(bytes.len() as u64 + blobs.iter().map(|(_, size)| size).sum::<u64>())
    }

    pub fn has_run(&self, id: &str) -> stockade_fs::Result<bool> {
        let is_it = |path: &PathBuf| read(path, Part::Run).is_ok_and(|run: Run| run.id == id);
        Ok(self.run_files()?.iter().any(is_it))
    }

    /// The latest first.
    pub(super) fn run_files(&self) -> stockade_fs::Result<Vec<PathBuf>> {
        let mut files = super::list(&self.path.join("runs"))?;
        files.retain(|path| path.extension().is_none());
        files.sort_unstable_by(|one, other| other.as_os_str().cmp(one.as_os_str()));
        Ok(files)
    }

    fn run_path(&self, run: &Run) -> PathBuf {
        self.path.join(format!("runs/{:016x}-{}", run.ended, name_end(&run.id)))
    }
}

fn name_end(id: &str) -> String {
    blake3::hash(id.as_bytes()).to_hex()[..16].into()
}

/// The run in a file and its blobs, or `None` if the file is gone or damaged.
pub(super) fn with_blobs(path: &Path) -> stockade_fs::Result<Option<(Run, Vec<Blob>)>> {
    match read(path, Part::Run).and_then(|run| Ok((run, read(path, Part::Blobs)?))) {
        Err(stockade_fs::Error::Format(_)) => Ok(None),
        Err(stockade_fs::Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {
            Ok(None)
        }
        read => read.map(Some),
    }
}

fn read<T: Coded>(path: &Path, part: Part) -> stockade_fs::Result<T> {
    let frame = || {
        let (mut file, mut length, mut bytes) = (File::open(path)?, [0; 8], Vec::new());
        for _ in 0..=part as usize {
            file.seek_relative(i64::from_le_bytes(length))?;
            file.read_exact(&mut length)?;
        }
        file.take(u64::from_le_bytes(length)).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = match frame() {
        Err(error)
            if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput) =>
        {
            Vec::new()
        }
        read => read.doing("read", path)?,
    };
    T::take(&mut &bytes[..]).ok_or_else(|| stockade_fs::Error::Format(path.into()))
}
