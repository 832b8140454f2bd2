//! A home, a state folder and a workspace with one commit, all in a temporary folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use stockade_guard::{
    AskRemote, Finished, GrantedPath, Guard, Kind, ProtectionPlan, Remote, Scope, user_git_config,
};

pub const NOTHING: [&str; 0] = [];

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
            has_broker: true,
            shared_state: state.join("shared"),
            state,
            run: "run".into(),
            ..Scope::default()
        };
        let mut fixture = Self { _temporary: temporary, root, scope };
        fixture.sh(&format!("git init -q; mkdir src; echo one > src/a.txt; commit; {setup}"));
        fixture.scope.git = user_git_config(
            &[home.join(".gitconfig")],
            Some(&home),
            Some(&home.join(".config")),
            true,
        );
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
        self.scope.grants.push(GrantedPath { path: self.path(relative), writable });
    }

    pub fn plan(&self) -> ProtectionPlan {
        ProtectionPlan::new(&self.scope).unwrap()
    }

    /// Runs `script` between the start of a run and its end.
    #[track_caller]
    pub fn run(&self, script: &str) -> Finished {
        let mut guard = Guard::prepare(&self.scope).unwrap();
        guard.arm(Arc::new(NoRemote), None).unwrap();
        self.sh(script);
        guard.finish(&[], false).unwrap()
    }

    /// The paths that a run hides.
    pub fn hidden(&self) -> Vec<String> {
        let guard = Guard::prepare(&self.scope).unwrap();
        let hidden =
            guard.plan().protections().iter().filter(|it| matches!(it.kind, Kind::Hidden(_)));
        let hidden = hidden.map(|it| self.relative(&it.path)).collect();
        guard.finish(&[], false).unwrap();
        hidden
    }

    pub fn kind(&self, relative: &str) -> Option<Kind> {
        let path = self.path(relative);
        self.plan().protections().iter().find(|it| it.path == path).map(|it| it.kind.clone())
    }

    fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.scope.workspace).unwrap_or(path).to_string_lossy().into()
    }
}

pub struct NoRemote;

impl AskRemote for NoRemote {
    fn list(&self, _: &Remote) -> Option<Vec<u8>> {
        None
    }
}
