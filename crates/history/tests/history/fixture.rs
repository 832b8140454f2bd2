//! A workspace with its own state folder.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use stockade_history::{
    ChangeKind, History, LeftOut, Limits, Recording, Result, Secrets, Start, Summary, Target,
    UndoPlan, UndoRequest, Watching,
};

pub struct Project {
    pub root: PathBuf,
    pub state: PathBuf,
    pub history: History,
    pub limits: Limits,
    pub hidden: Vec<PathBuf>,
    runs: Cell<u32>,
    folder: tempfile::TempDir,
}

impl Project {
    pub fn new(setup: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [root, state] =
            ["project", "state"].map(|it| folder.path().canonicalize().unwrap().join(it));
        std::fs::create_dir(&root).unwrap();
        let (history, (limits, hidden, runs)) = (History::new(&root, &state), Default::default());
        let project = Self { root, state, history, limits, hidden, runs, folder };
        project.sh(setup);
        project
    }

    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.root).env("HOME", self.folder.path());
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@b.c");
        }
        let _forking = FORKS.write();
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn secrets(&self) -> Secrets {
        Secrets::new(self.hidden.iter().map(|it| self.root.join(it)), Vec::new())
    }

    /// Runs are named `R01`, `R02` and so on.
    pub fn next_id(&self) -> String {
        self.runs.set(self.runs.get() + 1);
        format!("R{:02}", self.runs.get())
    }

    pub fn begin_with(&self, watching: Watching<'_>) -> Recording {
        let (id, roots, secrets) = (&self.next_id(), vec![self.root.clone()], self.secrets());
        let start = Start { id, command: "", roots, secrets, limits: self.limits, watching };
        Recording::begin(&self.history, start).unwrap()
    }

    pub fn begin(&self) -> Recording {
        self.begin_with(Watching::Scan(&|_| {}))
    }

    /// Runs a script with no broker.
    pub fn record(&self, script: &str) -> Summary {
        let recording = self.begin();
        self.sh(script);
        finish(recording)
    }

    pub fn plan(&self, target: Target<'_>, force: bool, partial: bool) -> Result<UndoPlan> {
        let (paths, secrets) = (Vec::new(), self.secrets());
        self.history.plan_undo(UndoRequest { target, paths, force, partial, secrets })
    }

    pub fn apply(&self, plan: Result<UndoPlan>) -> Result<Vec<LeftOut>> {
        plan.and_then(|plan| plan.apply(&self.next_id(), "undo").map(|_| plan.left_out))
    }

    pub fn undo(&self, id: Option<&str>, force: bool) -> Result<Vec<LeftOut>> {
        self.apply(self.plan(id.map_or(Target::Latest, Target::Run), force, false))
    }

    pub fn undo_the_rest(&self) -> Vec<LeftOut> {
        self.apply(self.plan(Target::Latest, false, true)).unwrap()
    }

    pub fn ids(&self) -> Vec<String> {
        self.history.runs().unwrap().map(|run| run.id).collect()
    }

    pub fn store_holds(&self, text: &str) -> bool {
        let holds = |bytes: &[u8]| bytes.windows(text.len()).any(|it| it == text.as_bytes());
        contents(&self.state).values().any(|(_, bytes)| holds(bytes))
    }
}

/// A process that another test starts has this one's open files for a moment.
pub static FORKS: std::sync::RwLock<()> = std::sync::RwLock::new(());

impl Drop for Project {
    fn drop(&mut self) {
        let _forking = FORKS.write();
        drop(Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.root).status());
    }
}

pub fn finish(recording: Recording) -> Summary {
    let ended = recording.end().unwrap();
    let summary = ended.span.summary();
    assert_eq!(ended.keep(|| "{}".into()), [""; 0]);
    summary
}

/// Such as `+new ~edited -gone`.
pub fn brief(summary: &Summary) -> String {
    let sign = |kind| match kind {
        ChangeKind::Created => '+',
        ChangeKind::Modified => '~',
        ChangeKind::Deleted => '-',
    };
    let words = summary.changes.iter().map(|it| format!("{}{}", sign(it.kind), it.path.display()));
    words.collect::<Vec<_>>().join(" ")
}

/// Each path's type and mode, and its content or target.
pub fn contents(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let bytes = match path.read_link() {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) if metadata.is_file() => std::fs::read(&path).unwrap(),
                Err(_) => Vec::new(),
            };
            found.insert(
                path.strip_prefix(root).unwrap().into(),
                (metadata.permissions().mode(), bytes),
            );
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}
