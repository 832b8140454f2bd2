//! A home, a state folder and a workspace with one commit, all in a temporary folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use stockade_policy::Denial;
use stockade_workspace::{Grant, Guard, Kind, Plan, Quarantine, Scope, user_git_config};

pub struct Fixture {
    _temporary: tempfile::TempDir,
    pub root: PathBuf,
    pub scope: Scope,
}

impl Fixture {
    /// `setup` runs in the workspace. It and later scripts can call `plant FILE` and `commit`.
    pub fn new(setup: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        let (workspace, home, state) = (root.join("ws"), root.join("home"), root.join("state"));
        [&workspace, &home].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        let identity =
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
        std::fs::write(home.join(".gitconfig"), identity).unwrap();
        let scope = Scope {
            workspace,
            writable: true,
            home: Some(home.clone()),
            register: state.join("register"),
            state,
            run: "run".into(),
            ..Scope::default()
        };
        let mut fixture = Self { _temporary: temporary, root, scope };
        fixture.sh(&format!("git init -q; mkdir src; echo one > src/a.txt; commit; {setup}"));
        fixture.scope.git =
            user_git_config(&[home.join(".gitconfig")], Some(&home), Some(&home.join(".config")));
        fixture
    }

    pub fn try_sh(&self, script: &str) -> Output {
        let functions = r#"commit() { git add -A; git commit -qm change --allow-empty; }
            plant() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch %s/ran\n' "$ROOT" > "$1"; chmod +x "$1"; }"#;
        Command::new("sh")
            .args(["-ec", &format!("{functions}\n{script}")])
            .current_dir(&self.scope.workspace)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs([("HOME", self.root.join("home")), ("ROOT", self.root.clone())])
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_EDITOR", "true")])
            .output()
            .unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.try_sh(script);
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.scope.workspace.join(relative)
    }

    pub fn grant(&mut self, relative: &str, writable: bool) {
        self.scope.grants.push(Grant { path: self.path(relative), writable });
    }

    pub fn begin(&self) -> Guard {
        let mut guard = Guard::prepare(&self.scope).unwrap();
        guard.arm().unwrap();
        guard
    }

    pub fn plan(&self) -> Plan {
        Plan::new(&self.scope).unwrap()
    }

    pub fn quarantine(&self) -> Quarantine {
        Quarantine::new(&self.scope.state)
    }

    /// Runs `script` as the command, and gives the targets of the denials.
    #[track_caller]
    pub fn run(&self, script: &str) -> Vec<String> {
        self.run_beside(script, "")
    }

    /// The same, with `host` run on the real files before the run ends. Each private copy stands in
    /// for its file behind a symlink, as in the jail.
    #[track_caller]
    pub fn run_beside(&self, script: &str, host: &str) -> Vec<String> {
        let guard = self.begin();
        let mut copies = Vec::new();
        for protection in guard.plan().protections() {
            if let Kind::PrivateCopy { content } = &protection.kind {
                let copy = self.root.join(format!("copy{}", copies.len()));
                std::fs::write(&copy, content).unwrap();
                std::fs::rename(&protection.path, copy.with_extension("real")).unwrap();
                std::os::unix::fs::symlink(&copy, &protection.path).unwrap();
                copies.push((protection.path.clone(), copy));
            }
        }
        self.sh(script);
        let put_back = |(path, copy): (PathBuf, PathBuf)| {
            std::fs::rename(copy.with_extension("real"), &path).unwrap();
            (path, std::fs::read(copy).unwrap())
        };
        let copies: Vec<_> = copies.into_iter().map(put_back).collect();
        self.sh(host);
        self.targets(guard.finish(&copies).unwrap())
    }

    pub fn targets(&self, denials: Vec<Denial>) -> Vec<String> {
        let mut targets: Vec<_> =
            denials.iter().map(|denial| self.relative(denial.target.as_ref())).collect();
        targets.sort();
        targets
    }

    /// The paths that a run hides.
    pub fn hidden(&self) -> Vec<String> {
        let guard = self.begin();
        let hidden =
            guard.plan().protections().iter().filter(|it| matches!(it.kind, Kind::Hidden(_)));
        let hidden = hidden.map(|it| self.relative(&it.path)).collect();
        guard.finish(&[]).unwrap();
        hidden
    }

    pub fn kind(&self, relative: &str) -> Option<Kind> {
        let path = self.path(relative);
        self.plan().protections().iter().find(|it| it.path == path).map(|it| it.kind.clone())
    }

    /// Whether anything planted runs when the host carries out `script`.
    pub fn is_turned_by(&self, script: &str) -> bool {
        drop(std::fs::remove_file(self.root.join("ran")));
        self.try_sh(script);
        self.root.join("ran").exists()
    }

    fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.scope.workspace).unwrap_or(path).to_string_lossy().into()
    }
}

pub const NOTHING: [&str; 0] = [];
