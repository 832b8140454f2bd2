//! The wrapped agents, named sessions and asking runs that `stockade sessions` lists.
//!
//! Each has a folder while it is live, so that being listed costs it no database.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::state::process_lock::{ProcessLock, living};
use crate::state::{SESSIONS, id, live_runs, short_hash};
use crate::timeline::{Activity, ActivityKind};
use crate::{Denial, Error, Grant, RememberedGrant, Sandbox, SessionKind};

const ABOUT: &str = "about";
/// A line of JSON for each grant.
const GRANTS: &str = "grants";
/// A line of JSON for each denial and each grant. Past `MAX_LOG_BYTES` its older half goes.
const LOG: &str = "log";
const MAX_LOG_BYTES: u64 = 512 << 10;
const MAX_COMMAND_CHARACTERS: usize = 200;

#[derive(Clone)]
pub struct ListedRun {
    pub id: String,
    state: PathBuf,
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub kind: SessionKind,
    pub name: Option<String>,
    pub workspace: String,
    pub created_ms: u64,
}

/// Keeps a run listed.
pub struct Listing {
    run: ListedRun,
    lock: Option<ProcessLock>,
}

fn all_folders(state: &Path) -> PathBuf {
    state.join(SESSIONS).join("runs")
}

impl ListedRun {
    pub fn at(state: &Path, id: &str) -> Self {
        Self { id: id.into(), state: state.into(), folder: all_folders(state).join(id) }
    }

    /// Every call works the id out for itself.
    pub fn named(state: &Path, workspace: &Path, name: &str) -> Self {
        let key = [workspace.as_os_str().as_encoded_bytes(), name.as_bytes()].join(&0);
        Self::at(state, &short_hash(&key)[..16].to_uppercase())
    }

    fn all(state: &Path) -> impl Iterator<Item = Self> {
        let folders = fs::read_dir(all_folders(state)).into_iter().flatten().flatten();
        folders.map(|it| Self::at(state, &it.file_name().to_string_lossy()))
    }

    /// Oldest first.
    pub fn live(state: &Path) -> Vec<(Self, About)> {
        let live = Self::all(state).filter(Self::is_live);
        let mut live = Vec::from_iter(live.filter_map(|run| run.about().map(|about| (run, about))));
        live.sort_by_key(|(run, about)| (about.created_ms, run.id.clone()));
        live
    }

    pub fn find(state: &Path, id: &str) -> Option<(Self, About)> {
        Self::live(state).into_iter().find(|(run, _)| run.id == id)
    }

    fn is_live(&self) -> bool {
        !living(&self.folder).is_empty()
    }

    fn about(&self) -> Option<About> {
        serde_json::from_slice(&fs::read(self.folder.join(ABOUT)).ok()?).ok()
    }

    /// Removes the folders of those that have ended. None is made while the result is held.
    fn sweep(state: &Path) -> io::Result<File> {
        let lock = File::open(all_folders(state))?;
        lock.lock()?;
        for ended in Self::all(state).filter(|run| !run.is_live()) {
            stockade_fs::state::remove_tree(&ended.folder)?;
        }
        Ok(lock)
    }

    pub fn hold(
        &self,
        kind: SessionKind,
        name: Option<String>,
        workspace: &Path,
    ) -> Result<Listing, Error> {
        let workspace = workspace.to_string_lossy().into();
        let about = About { kind, name, workspace, created_ms: id::now_ms() };
        let hold = || {
            stockade_fs::state::private_folders(&all_folders(&self.state))?;
            let _in_turn = Self::sweep(&self.state)?;
            let lock = ProcessLock::new(&self.folder)?;
            fs::write(self.folder.join(ABOUT), serde_json::to_vec(&about)?).map(|()| lock)
        };
        let lock = hold().map_err(Error::io(&format!("list the run in {:?}", self.folder)))?;
        Ok(Listing { run: self.clone(), lock: Some(lock) })
    }

    /// Gives it a grant until it ends, and waits until its commands have taken that.
    /// `sandbox` has its workspace and its state folder.
    pub fn grant(&self, sandbox: &Sandbox, grant: &Grant) -> Result<(), Error> {
        // One that no policy can hold would stop every later call of a named session.
        let mut config = Config::load(sandbox)?;
        grant.check(&config.places.workspace)?;
        crate::allow::check(&mut config, grant)?;
        let words = Vec::from_iter(grant.words().map(String::from));
        let add = || append(&mut self.open(GRANTS)?, &words);
        add().map_err(Error::io(&format!("keep the grant in {:?}", self.folder)))?;
        self.note(&Activity::of_grant(words));
        let told = live_runs::tell(&self.state, Some(&config.repository));
        told.map(drop).map_err(Error::io("reach the live runs"))
    }

    /// What a holder that was killed has left counts for nothing.
    pub fn grants(&self) -> Vec<Grant> {
        let lines = self.lines::<Vec<String>>(GRANTS);
        if lines.is_empty() || !self.is_live() {
            return Vec::new();
        }
        lines.iter().filter_map(|words| Grant::new(words).ok()).collect()
    }

    pub fn note_denial(&self, run: &Activity, denial: &Denial) {
        let command: String = run.command.chars().take(MAX_COMMAND_CHARACTERS).collect();
        let activity = Activity::new(ActivityKind::Command, &run.id, &command);
        self.note(&Activity { denials: vec![denial.clone()], ..activity });
    }

    /// A run that can't be shown still runs.
    pub fn note(&self, activity: &Activity) {
        let _ = self.open(LOG).and_then(|mut log| {
            if log.metadata()?.len() > MAX_LOG_BYTES {
                let mut old = Vec::new();
                log.read_to_end(&mut old)?;
                log.set_len(0)?;
                log.write_all(&old[old.len() / 2..])?;
            }
            append(&mut log, activity)
        });
    }

    /// Differs once its log has changed.
    pub fn stamp(&self) -> (&str, Option<u64>) {
        (&self.id, self.folder.join(LOG).metadata().map(|it| it.len()).ok())
    }

    /// Its denials and its grants, the latest first.
    pub fn log(&self) -> Vec<Activity> {
        let mut log = Vec::from_iter(self.lines::<Activity>(LOG).into_iter().rev());
        log.dedup_by(|earlier, later| {
            let is_same = earlier.id == later.id;
            if is_same {
                later.denials.append(&mut earlier.denials);
            }
            is_same
        });
        log
    }

    /// The latest denials that no grant has answered since, the latest first.
    pub fn denials(&self, workspace: &str) -> Vec<Denial> {
        let (mut denials, mut granted) = (Vec::new(), Vec::new());
        for activity in self.log() {
            granted.extend(activity.grant.map(Some));
            for denial in activity.denials.into_iter().filter(|it| !granted.contains(&it.grant)) {
                crate::denials::record(&mut denials, denial);
            }
        }
        let sandbox = Sandbox::new().workspace(workspace).state_folder(&self.state);
        let remembered = sandbox.remembered().unwrap_or_default();
        denials.retain(|denial| {
            let grant = denial.grant.as_ref().and_then(|words| Grant::new(words).ok());
            !grant.is_some_and(|grant| is_among(&grant, &remembered))
        });
        denials
    }

    /// It is locked, and fails once the folder is gone.
    fn open(&self, name: &str) -> io::Result<File> {
        let file =
            File::options().read(true).append(true).create(true).open(self.folder.join(name))?;
        file.lock().map(|()| file)
    }

    /// A line that is cut short is passed over.
    fn lines<T: DeserializeOwned>(&self, name: &str) -> Vec<T> {
        let content = fs::read(self.folder.join(name)).unwrap_or_default();
        content
            .split(|&byte| byte == b'\n')
            .filter_map(|it| serde_json::from_slice(it).ok())
            .collect()
    }
}

pub fn is_among(grant: &Grant, remembered: &[RememberedGrant]) -> bool {
    grant.0.iter().all(|(kind, target)| {
        remembered.iter().any(|it| it.kind == kind.word && it.target == *target)
    })
}

fn append(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    file.write_all(format!("{}\n", serde_json::to_string(value)?).as_bytes())
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.lock = None;
        // What is left goes when the next run is listed.
        drop(ListedRun::sweep(&self.run.state));
    }
}
