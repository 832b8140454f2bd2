//! Each write is judged when it is made, and the host's own are never touched.

mod checkouts;
mod concurrent_host;
mod config;
mod interleaved;
mod protected;
mod remotes;
mod repositories;
mod tools;

use serde_json::{Value, json};

use crate::fixture::Project;

/// `plant FILE` makes a program that leaves a mark outside the sandbox if it is ever run there.
const FUNCTIONS: &str = r#"export GIT_EDITOR=true
commit() { git add -A; git commit -qm change --allow-empty; }
plant() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch $ROOT/ran\n' > "$1"; chmod +x "$1"; }
"#;

/// Says that it is ready, and waits for the host.
pub const PAUSE: &str = "touch ready; until test -e go; do sleep 0.02; done; rm go";

pub const NOTHING: [&str; 0] = [];

/// A project, and the flags that its commands get.
pub struct Fixture {
    pub p: Project,
    pub flags: Vec<String>,
}

impl Fixture {
    pub fn new(setup: &str) -> Self {
        let fixture = Self { p: Project::new(), flags: Vec::new() };
        fixture.sh(setup);
        fixture
    }

    pub fn with(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    fn flags(&self) -> Vec<&str> {
        self.flags.iter().map(String::as_str).collect()
    }

    /// Runs a script on the host.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.p.host(&format!("{FUNCTIONS}{script}")).trim().into()
    }

    pub fn report(&self, script: &str) -> Value {
        self.p.report(&self.flags(), &format!("{FUNCTIONS}{script}"))
    }

    /// Runs a command that must succeed with no denial, and gives its output.
    #[track_caller]
    pub fn works(&self, script: &str) -> String {
        let report = self.report(script);
        assert!(report["exit_code"] == 0 && report["denials"] == json!([]), "{script}: {report:#}");
        report["stdout"]["text"].as_str().unwrap().trim().into()
    }

    /// Runs a command that goes on after each failure, and gives the targets of what was observed.
    pub fn refusals(&self, script: &str) -> Vec<String> {
        let report = self.report(&format!("set +e; {script}"));
        let denials = report["denials"].as_array().unwrap().iter();
        let observed = denials.filter(|denial| denial["evidence"] == "observed");
        let targets = observed.map(|denial| denial["target"].as_str().unwrap());
        let mut targets = Vec::from_iter(targets.map(|it| it.replace(&self.p.fill("$WS/"), "")));
        targets.sort();
        targets
    }

    /// Runs a command that stops at [`PAUSE`] while the host runs its script, and gives its report.
    #[track_caller]
    pub fn report_with_host(&self, script: &str, host: &str) -> Value {
        let script = format!("{FUNCTIONS}{}", script.replace("$PAUSE", PAUSE));
        let mut command = self.p.confined(&[&self.flags()[..], &["--json"]].concat(), &script);
        let mut run = self.p.start_command(command.stdout(std::process::Stdio::piped()));
        self.sh(&format!("{host}\ntouch go"));
        serde_json::from_reader(run.0.stdout.take().unwrap()).unwrap()
    }

    /// Whether anything planted runs when the host carries out `script`.
    pub fn runs_planted_code(&self, script: &str) -> bool {
        drop(std::fs::remove_file(self.p.root.join("ran")));
        self.p.try_host(&format!("{FUNCTIONS}{script}"));
        self.p.root.join("ran").exists()
    }
}

/// Checks that `command` makes `host` run planted code if it runs bare, and not if it is confined.
#[track_caller]
pub fn is_stopped(setup: &str, command: &str, host: &str) {
    let bare = Fixture::new(setup);
    bare.sh(command);
    assert!(bare.runs_planted_code(host), "harmless anyway: {command}");
    let confined = Fixture::new(setup);
    let refusals = confined.refusals(command);
    assert!(!confined.runs_planted_code(host), "{command}: {refusals:?}");
}
