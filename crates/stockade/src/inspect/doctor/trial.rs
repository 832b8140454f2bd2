//! Real commands in a real sandbox. A mount or a profile can be accepted and still not work.

use std::ffi::OsString;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use stockade_jail::Features;

use super::{Check, Diagnosis};
use crate::config::Config;
use crate::state::{self, id};
use crate::{Command, Isolation, IsolationLevel, Report, Sandbox};

const SHELL: &str = "/bin/sh";
const TIMEOUT: Duration = Duration::from_secs(60);
/// An older folder was left by a process that was killed.
const LONGEST_TRIAL: Duration = Duration::from_secs(3600);

/// From the trial's home folder.
const WORKSPACE: &str = "project";
const CACHE: &str = ".cache/pip";
/// Both of those start with these files, each of which holds `host`.
const FILES: [&str; 3] = ["changed", "removed", "folder/removed"];

/// What builds and package managers do in the folder `$d`. An overlay has its own way for each line.
const CHANGE: &str = r#"
    echo command >> "$d/changed"
    rm -f "$d/removed"
    rm -rf "$d/folder"; mkdir "$d/folder"
    mkdir "$d/new"; echo command > "$d/new/file"; mv "$d/new" "$d/folder/moved""#;
const READ_BACK: &str = r#"
    test "$(tail -n 1 "$d/changed") $(cat "$d/folder/moved/file")" = "command command"
    test ! -e "$d/removed"; test ! -e "$d/folder/removed""#;

const REPORT_IT: &str = "please report this, with the output of `stockade doctor` and `uname -a`";
const MOVE_STATE: &str =
    "set STOCKADE_STATE_DIR to a writable folder on a local disk, such as ext4, XFS, Btrfs or APFS";

/// What was found, or else what went wrong.
type Outcome = Result<String, String>;

fn check(name: &str, outcome: Outcome, remedy: &str) -> Check {
    let (ok, Ok(detail) | Err(detail)) = (outcome.is_ok(), outcome);
    Check { name: name.into(), ok, detail, remedy: (!ok).then(|| remedy.into()) }
}

/// Holds what the probes found against real runs, and adds what only a run can show.
pub fn run_all(diagnosis: &mut Diagnosis) {
    let Some(level) = diagnosis.isolation.as_ref().map(|it| it.level) else { return };
    let trial = match Trial::new(diagnosis, level) {
        Ok(trial) => trial,
        Err((cause, remedy)) => {
            return diagnosis.add(check("commands", Err(format!("not tried: {cause}")), remedy));
        }
    };
    let ran = trial.command(level);
    diagnosis.isolation = ran.clone().ok();
    diagnosis.add(check("commands", ran.map(|_| "run confined".into()), REPORT_IT));
    if diagnosis.isolation.is_none() {
        return;
    }
    if trial.features().has_broker {
        diagnosis.add(check("write broker", trial.broker(), REPORT_IT));
    }
    if !diagnosis.lacks("cache layers") {
        diagnosis.add(check("cache layers", trial.cache(), MOVE_STATE));
    }
    diagnosis.add(check("forks", trial.fork(), MOVE_STATE));
    diagnosis.add(check("proxy", trial.proxy(), REPORT_IT));
    if level == IsolationLevel::Full && !diagnosis.lacks("basic isolation") {
        let ran = trial.command(IsolationLevel::Basic).map(|_| "works".into());
        diagnosis.add(check("basic isolation", ran, REPORT_IT));
    }
}

/// A home folder with a workspace, a cache and a state folder, which is removed afterwards.
struct Trial {
    home: PathBuf,
    sandbox: Sandbox,
}

impl Trial {
    /// It lies in the real state folder, whose file system holds the layers of real runs.
    fn new(
        diagnosis: &mut Diagnosis,
        level: IsolationLevel,
    ) -> Result<Self, (String, &'static str)> {
        if !Path::new(SHELL).exists() {
            return Err((format!("there is no {SHELL}"), "install a shell"));
        }
        let in_state = || {
            let folder = state::folder(&Sandbox::new()).map_err(|it| it.message)?.join("doctor");
            remove_leftovers(&folder);
            stockade_fs::state::private_folders(&folder)
                .and_then(|()| Self::within(&folder, level))
                .map_err(|cause| format!("cannot write in {folder:?}: {cause}"))
        };
        in_state().or_else(|cause| {
            diagnosis.add(check("state folder", Err(cause), MOVE_STATE));
            Self::within(&env::temp_dir(), level)
                .map_err(|cause| (format!("cannot make a temporary folder: {cause}"), MOVE_STATE))
        })
    }

    fn within(folder: &Path, level: IsolationLevel) -> io::Result<Self> {
        let home = folder.canonicalize()?.join(format!("stockade-{}", id::new()));
        fs::DirBuilder::new().mode(0o700).create(&home)?;
        let mut path = OsString::from("/usr/bin:/bin:");
        path.push(env::var_os("PATH").unwrap_or_default());
        let variables = vec![
            ("HOME".into(), home.clone().into()),
            ("PIP_CACHE_DIR".into(), home.join(CACHE).into()),
            ("PATH".into(), path),
        ];
        let sandbox = Sandbox { variables: Some(variables), ..Sandbox::new() };
        let sandbox = sandbox.workspace(home.join(WORKSPACE)).isolation(level).timeout(TIMEOUT);
        let trial = Self { home, sandbox };
        for top in [WORKSPACE, CACHE].map(|top| trial.home.join(top)) {
            fs::create_dir_all(top.join("folder"))?;
            FILES.iter().try_for_each(|name| fs::write(top.join(name), "host\n"))?;
        }
        fs::write(trial.home.join("outside"), "host\n")?;
        Ok(trial)
    }

    fn features(&self) -> Features {
        Config::load(&self.sandbox).map_or(Features::ISOLATED, |config| config.features())
    }

    fn command(&self, level: IsolationLevel) -> Result<Isolation, String> {
        let script = format!("echo command > {level}; cat {level}; cat ../outside || true");
        let report = run(&self.sandbox.clone().isolation(level), &script)?;
        let written = fs::read_to_string(self.home.join(WORKSPACE).join(level.to_string()));
        if report.stdout.text.contains("host") {
            Err("a command read a file outside its workspace".into())
        } else if written.ok() != Some(report.stdout.text) {
            Err("what a command wrote in its workspace was lost".into())
        } else {
            Ok(report.isolation)
        }
    }

    fn broker(&self) -> Outcome {
        let report = run(&self.sandbox, "echo command > plain; (echo command > .envrc) || true")?;
        match self.home.join(WORKSPACE).join(".envrc").exists() || report.denials.is_empty() {
            true => Err("a new protected file was not refused".into()),
            false => Ok("works".into()),
        }
    }

    fn cache(&self) -> Outcome {
        run(&self.sandbox, &format!("d=$PIP_CACHE_DIR {CHANGE} {READ_BACK}"))?;
        self.is_unchanged(CACHE)?;
        run(&self.sandbox, &format!("d=$PIP_CACHE_DIR {READ_BACK}"))
            .map_err(|_| "what a command writes there lasts for one run")?;
        Ok("works".into())
    }

    fn fork(&self) -> Outcome {
        let sandbox = self.sandbox.clone().fork("trial");
        let ran = run(&sandbox, &format!("d=. {CHANGE}"))
            .and_then(|_| run(&sandbox, &format!("d=. {READ_BACK}")));
        let dropped = self.sandbox.drop_fork("trial", true);
        let is_copy = ran?.fork.is_some_and(|it| it.copy.is_some());
        dropped.map_err(|error| error.message)?;
        self.is_unchanged(WORKSPACE)?;
        Ok(if is_copy { "copies at another path" } else { "overlays" }.into())
    }

    /// Nothing is connected to.
    fn proxy(&self) -> Outcome {
        run(&self.sandbox.clone().allow_host("example.invalid"), r#"test -n "$HTTPS_PROXY""#)?;
        Ok("starts".into())
    }

    fn is_unchanged(&self, top: &str) -> Result<(), String> {
        let read = |name| fs::read(self.home.join(top).join(name));
        match FILES.into_iter().all(|name| read(name).is_ok_and(|it| it == b"host\n")) {
            true => Ok(()),
            false => Err("a command's changes reached the host's files".into()),
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        // What can't be removed now is a later trial's leftover.
        let _ = stockade_fs::state::remove_tree(&self.home);
    }
}

/// The error is Stockade's, or the script's last words.
fn run(sandbox: &Sandbox, script: &str) -> Result<Report, String> {
    let report = sandbox.run(&Command::new([SHELL, "-ec", script])).map_err(|it| it.message)?;
    match (report.exit_code, report.stderr.text.lines().next_back()) {
        (0, _) => Ok(report),
        (_, Some(line)) => Err(format!("a command failed: {line}")),
        (code, None) => Err(format!("a command failed with status {code}")),
    }
}

fn remove_leftovers(folder: &Path) {
    for path in stockade_fs::children(folder) {
        let changed = path.symlink_metadata().and_then(|it| it.modified());
        if changed.is_ok_and(|it| it.elapsed().is_ok_and(|age| age > LONGEST_TRIAL)) {
            let _ = stockade_fs::state::remove_tree(&path);
        }
    }
}
