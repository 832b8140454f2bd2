//! A workspace with its own state folder.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use stockade_history::{
    ChangeKind, LeftOut, Limits, Recorder, Recording, Result, Secrets, Start, Summary,
};

pub struct Project {
    pub root: PathBuf,
    pub state: PathBuf,
    pub limits: Limits,
    pub hidden: Vec<PathBuf>,
    live: Option<Recorder>,
    runs: Cell<u32>,
    folder: tempfile::TempDir,
}

/// Runs a test with each kind of recorder.
pub fn both(setup: &str, test: impl Fn(&mut Project)) {
    for live in [false, true] {
        test(&mut Project::new(setup, live));
    }
}

impl Project {
    pub fn new(setup: &str, live: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [root, state] =
            ["project", "state"].map(|it| folder.path().canonicalize().unwrap().join(it));
        std::fs::create_dir(&root).unwrap();
        let live = live.then(|| Recorder::live(&root, &state).unwrap());
        let (limits, hidden, runs) = Default::default();
        let project = Self { root, state, limits, hidden, live, runs, folder };
        project.sh(setup);
        project
    }

    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.root).env("HOME", self.folder.path());
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@b.c");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub fn recorder(&self) -> Recorder {
        self.live.clone().unwrap_or_else(|| Recorder::once(&self.root, &self.state).unwrap())
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.hidden.iter().map(|it| self.root.join(it)), Vec::new())
    }

    /// Runs are named `R01`, `R02` and so on.
    pub fn starting<T>(&self, act: impl FnOnce(&Start<'_>) -> T) -> T {
        self.runs.set(self.runs.get() + 1);
        let id = &format!("R{:02}", self.runs.get());
        act(&Start {
            id,
            command: "",
            secrets: self.secrets(),
            limits: self.limits,
            progress: None,
        })
    }

    pub fn begin(&self) -> Recording {
        self.starting(|start| self.recorder().begin(start)).unwrap()
    }

    pub fn record(&self, script: &str) -> Summary {
        let recording = self.begin();
        self.sh(script);
        let summary = finish(recording);
        self.recorder().tidy().unwrap();
        summary
    }

    pub fn undo(&self, id: Option<&str>, force: bool) -> Result<Vec<LeftOut>> {
        let plan = self.starting(|start| self.recorder().plan_undo(id, start))?;
        let left = plan.left_out.clone();
        plan.apply(force)?.finish(|_| String::new())?;
        Ok(left)
    }

    pub fn ids(&self) -> Vec<String> {
        self.recorder().history().runs().unwrap().into_iter().map(|run| run.id).collect()
    }

    pub fn store_holds(&self, text: &str) -> bool {
        let holds = |bytes: &[u8]| bytes.windows(text.len()).any(|it| it == text.as_bytes());
        contents(&self.state).values().any(|(_, bytes)| holds(bytes))
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        drop(Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.root).status());
    }
}

pub fn finish(recording: Recording) -> Summary {
    let recorded = recording.finish(|_| "{}".into()).unwrap();
    assert!(recorded.unsaved.is_none(), "{recorded:?}");
    recorded.summary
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
