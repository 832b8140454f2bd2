//! A home folder with a project in it, and commands run there.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use stockade_policy::{Host, IsolationLevel, Kind, Places, Platform, Policy, Settings, Source};

use crate::{BuildContext, Event, Launch, Monitor, Outcome, Role};

pub struct Project {
    pub root: PathBuf,
    pub home: PathBuf,
    pub ws: PathBuf,
    pub settings: Settings,
    /// A folder to put first on the `PATH`.
    pub programs: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    _folder: tempfile::TempDir,
    /// Between `fork` and `exec`, one test's child would hold another's locks.
    _turn: MutexGuard<'static, ()>,
}

pub struct Started<'a> {
    pub process: Monitor,
    pub policy: Policy,
    root: &'a Path,
}

pub struct Done {
    pub outcome: Outcome,
    pub out: String,
    pub err: String,
    pub discarded: Vec<PathBuf>,
}

impl Project {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, ws) = (root.join("home"), root.join("home/project"));
        fs::create_dir_all(&ws).unwrap();
        let variables =
            vec![("HOME".into(), home.clone().into()), ("PATH".into(), "/usr/bin:/bin".into())];
        let settings = Settings { source: Source::Flag, ..Settings::default() };
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        #[cfg(not(target_os = "macos"))]
        crate::macos::darwin::USER_FOLDERS
            .lock()
            .unwrap()
            .splice(.., [root.join("T")])
            .for_each(drop);
        Self { root, home, ws, settings, programs: None, variables, _folder: folder, _turn: turn }
    }

    pub fn write_at_home(&self, path: &str, content: &str) {
        fs::create_dir_all(self.home.join(path).parent().unwrap()).unwrap();
        fs::write(self.home.join(path), content).unwrap();
    }

    pub fn policy(&self) -> Policy {
        let places = Places::choose(self, self.ws.clone(), None, None, None).unwrap();
        let mut policy =
            Policy::resolve(self, places, std::slice::from_ref(&self.settings)).unwrap();
        policy.without_mounts(self);
        if let Some(folder) = &self.programs {
            policy.files.add_programs(folder, &mut policy.env);
        }
        policy
    }

    /// Its stdout and stderr are the files `out` and `err` of the root.
    pub fn launch<T>(
        &self,
        policy: &Policy,
        argv: &[&str],
        role: Role,
        start: impl FnOnce(&Launch<'_>) -> T,
    ) -> T {
        let [out, err] = ["out", "err"].map(|name| File::create(self.root.join(name)).unwrap());
        let (null, argv) =
            (File::open("/dev/null").unwrap(), Vec::from_iter(argv.iter().map(Into::into)));
        let stdio = [&null, &out, &err].map(AsFd::as_fd);
        start(&Launch {
            extra: None,
            argv: &argv,
            env: &policy.env,
            cwd: &self.ws,
            stdio,
            limits: policy.limits,
            role,
        })
    }

    pub fn start(&self, argv: &[&str], role: Role) -> Started<'_> {
        let mut pending =
            crate::macos::built_in(IsolationLevel::Auto).unwrap().open(false).unwrap();
        let mut policy = self.policy();
        pending.keep_caches(&self.root.join("layers")).unwrap();
        pending
            .build(
                &mut policy,
                &BuildContext {
                    name: "RUN",
                    terminal: None,
                    traces: false,
                    records: false,
                    taps_stderr: false,
                },
            )
            .unwrap();
        let process = self.launch(&policy, argv, role, |launch| {
            pending.start(launch, Default::default()).unwrap()
        });
        Started { process, policy, root: &self.root }
    }

    pub fn argv(&self, argv: &[&str]) -> Done {
        self.start(argv, Role::Background).wait()
    }

    pub fn run(&self, script: &str) -> Done {
        self.argv(&["bash", "-c", script])
    }
}

impl Started<'_> {
    pub fn wait(mut self) -> Done {
        let bound = Instant::now() + Duration::from_secs(120);
        let Event::Ended(outcome) = self.process.next([None; 5], Some(bound)).unwrap() else {
            panic!("it never ended")
        };
        assert_eq!(self.process.confinement().isolation().1, crate::macos::MISSING);
        let [out, err] =
            ["out", "err"].map(|name| fs::read_to_string(self.root.join(name)).unwrap());
        Done {
            outcome,
            out,
            err,
            discarded: self.process.confinement().private_files(&self.policy).discarded,
        }
    }
}

/// Waits for something that must happen. The bound only keeps a failure from hanging.
#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the file names a process that is more than a zombie.
pub fn is_alive(pid_file: &Path) -> bool {
    let pid = fs::read_to_string(pid_file).ok().and_then(|text| text.trim().parse().ok());
    pid.and_then(rustix::process::Pid::from_raw)
        .is_some_and(|pid| crate::macos::darwin::usage(pid).memory > 0)
}

impl Host for Project {
    fn variables(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    fn ids(&self) -> (u32, u32) {
        (501, 20)
    }

    fn platform(&self) -> Platform {
        Platform::Macos
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        let found = path.symlink_metadata().ok()?;
        Some(match (found.is_dir(), found.is_symlink()) {
            (true, _) => Kind::Folder,
            (_, true) => Kind::Link,
            _ => Kind::File,
        })
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        path.read_link().ok()
    }

    fn entries(&self, _: &Path) -> Option<Vec<(OsString, Kind)>> {
        None
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        fs::read(path).ok()
    }
}
