use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use crate::fixture::{Background, Project};

/// One confined shell that stays, as a wrapped agent does.
pub struct Shell {
    run: Background,
    output: BufReader<ChildStdout>,
}

impl Shell {
    pub fn start(project: &Project, flags: &[&str]) -> Self {
        let mut command = project.stockade(&[&["run"], flags, &["--", "bash"]].concat());
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut run = Background(command.spawn().unwrap());
        let output = BufReader::new(run.0.stdout.take().unwrap());
        let mut shell = Self { run, output };
        shell.ok(&project.fill("ws=$WS; out=$OUTSIDE; root=$ROOT"));
        // It listens for grants only once it has run for a moment.
        let folder = project.home.join(".local/state/stockade/live");
        let tag = || {
            folder.read_dir().into_iter().flatten().flatten().any(|it| it.file_name() != "changed")
        };
        crate::fixture::eventually("the run listens", tag);
        shell
    }

    pub fn send(&mut self, script: &str) {
        let line = format!("{{ {script}\n}} 2>&1 </dev/null; echo \"=status $?\"\n");
        self.run.0.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    /// Whether the script that was sent has succeeded, and its output.
    pub fn receive(&mut self) -> (bool, String) {
        let mut text = String::new();
        loop {
            assert_ne!(self.output.read_line(&mut text).unwrap(), 0, "the shell ended: {text}");
            if let Some((output, status)) = text.split_once("=status ") {
                return (status == "0\n", output.trim().into());
            }
        }
    }

    #[track_caller]
    pub fn ok(&mut self, script: &str) -> String {
        self.send(script);
        let (has_succeeded, output) = self.receive();
        assert!(has_succeeded, "{script}: {output}");
        output
    }

    /// Gives the output of a script that the sandbox must stop.
    #[track_caller]
    pub fn refused(&mut self, script: &str) -> String {
        self.send(script);
        let (has_succeeded, output) = self.receive();
        let errors = ["No such file", "Permission denied", "Read-only", "busy"];
        assert!(
            !has_succeeded && errors.iter().any(|it| output.contains(it)),
            "{script}: {output}"
        );
        output
    }

    pub fn end(mut self) {
        drop(self.run.0.stdin.take());
        assert_eq!(self.run.code(), Some(0));
    }
}
