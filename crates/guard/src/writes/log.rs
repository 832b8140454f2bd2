//! What a run's verdicts leave behind: denials, files in quarantine, and facts for later runs.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_fs::Content;
use stockade_jail::Operation::Replace;
use stockade_jail::Recorder;
use stockade_policy::{Denial, Operation};

use super::{TaskQueue, refused};
use crate::git::config::{Key, Section, Value};
use crate::state::Provenance;
use crate::tracker::Tracker;
use crate::{Quarantine, Result, Scope};

/// A report lists no more than this many denials of the guard's, and a run keeps no more files.
const MAX_DENIALS: usize = 200;

/// A command's bytes for a path, what stayed there instead, and the rule.
type Rejected = Arc<(PathBuf, Content, Option<Content>, String)>;

pub(crate) struct VerdictLog {
    pub denials: Vec<Denial>,
    pub provenance: Provenance,
    /// The remotes and submodules that the command has added to each config file, as it left them.
    pub added: BTreeMap<(PathBuf, Section), Vec<(Key, Value)>>,
    /// Those that are not in quarantine yet.
    rejected: Vec<Rejected>,
    kept: usize,
    scope: Arc<Scope>,
    tasks: Arc<TaskQueue>,
    recorder: Option<Arc<dyn Recorder>>,
    tracker: Arc<Tracker>,
}

impl VerdictLog {
    pub fn new(
        scope: Arc<Scope>,
        tasks: Arc<TaskQueue>,
        recorder: Option<Arc<dyn Recorder>>,
        tracker: Arc<Tracker>,
    ) -> Result<Self> {
        let provenance = Provenance::open(&scope.shared_state)?;
        Ok(Self {
            denials: Vec::new(),
            provenance,
            added: BTreeMap::new(),
            rejected: Vec::new(),
            kept: 0,
            scope,
            tasks,
            recorder,
            tracker,
        })
    }

    /// Has `make` change a file for the command, as a part of its run.
    pub fn record(
        &self,
        path: &Path,
        operation: stockade_jail::Operation<'_>,
        mut make: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        match self.recorder.as_ref().filter(|recorder| recorder.covers(path)) {
            Some(recorder) => recorder.record(path, operation, &mut make),
            None => make(),
        }
    }

    /// Puts a new file at `path` for the command.
    pub fn put(&self, content: &Content, path: &Path) -> io::Result<()> {
        self.put_with(path, || content.put(path))
    }

    pub fn put_with(&self, path: &Path, put: impl Fn() -> io::Result<()>) -> io::Result<()> {
        self.record(path, Replace, || self.tracker.put(path, &put))
    }

    fn deny(&mut self, operation: Operation, target: String, rule: &str, granted: &Path) {
        let grant = granted.to_str().map(|path| vec!["--allow-write".into(), path.into()]);
        // One denial stands for all the files of a protected folder.
        let is_same = |known: &Denial| {
            known.operation == operation
                && (known.target == target || operation == Operation::Write && known.grant == grant)
        };
        if self.denials.len() < MAX_DENIALS && !self.denials.iter().any(is_same) {
            self.denials.push(Denial::observed(operation, target, rule, grant));
        }
    }

    /// Gives the error for the command.
    pub fn refuse(&mut self, path: &Path, rule: &str, granted: &Path) -> io::Error {
        self.deny(Operation::Write, path.to_string_lossy().into(), rule, granted);
        refused()
    }

    /// The same where no grant helps. One denial stands for all that a rule refuses.
    pub fn refuse_for_good(&mut self, path: &Path, rule: &str) -> io::Error {
        if self.denials.len() < MAX_DENIALS && self.denials.iter().all(|it| it.rule != rule) {
            let target = path.to_string_lossy().into_owned();
            self.denials.push(Denial::observed(Operation::Write, target, rule, None));
        }
        refused()
    }

    pub fn refuse_setting(&mut self, key: String, rule: &str, config: &Path) {
        self.deny(Operation::Configure, key, rule, config);
    }

    /// Keeps bytes that the command believes it has written. Call it after they have been refused.
    pub fn quarantine(&mut self, path: &Path, written: Content) {
        let is_about = |denial: &&mut Denial| {
            let granted = denial.grant.as_ref().and_then(|grant| grant.last());
            Path::new(&denial.target) == path || granted.is_some_and(|it| path.starts_with(it))
        };
        let note = "; what was written is in quarantine, and `stockade restore` puts it in place";
        let Some(denial) = self.denials.iter_mut().rev().find(is_about) else { return };
        let rule = denial.rule.strip_suffix(note).unwrap_or(&denial.rule).to_owned();
        denial.rule = rule.clone() + note;
        self.kept += 1;
        if self.kept > MAX_DENIALS {
            return;
        }
        let rejected = Arc::new((path.into(), written, Content::read(path).ok(), rule));
        let (scope, own) = (self.scope.clone(), rejected.clone());
        if !matches!(self.tasks.run(move || store(&scope, &own)), Some(Ok(()))) {
            self.rejected.push(rejected);
        }
    }

    /// Call it on the supervisor's thread, when the run has ended.
    pub fn store_rejected(&mut self) -> Result<()> {
        self.rejected.drain(..).try_for_each(|rejected| store(&self.scope, &rejected))
    }
}

fn store(scope: &Scope, rejected: &Rejected) -> Result<()> {
    let (path, written, present, rule) = &**rejected;
    Quarantine::new(&scope.state).keep((path, written), present.clone(), rule, &scope.run)
}
