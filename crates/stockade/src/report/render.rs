//! A report as text for a model to read.

use crate::{Change, Limit, Report, Status, printable};

/// More lines than this in one list cost a model more than they tell it.
const MAX_LINES: usize = 50;

impl Report {
    /// Compact text: the files that changed, stdout, stderr, how the command ended, and the denials,
    /// each with its grant and its `stockade allow` line. The command's own output is given as it is.
    pub fn render(&self) -> String {
        let mut text = String::new();
        let was_ended = !matches!(self.status, Status::Exited | Status::Signalled);
        let mut changes: Vec<&Change> = self.changes.iter().flatten().collect();
        if changes.len() > MAX_LINES {
            changes.sort_by_key(|change| !change.artifact);
        }
        let title = if was_ended { "files changed before it was ended, and kept" } else { "files" };
        list(&mut text, title, changes.iter().map(ToString::to_string));
        list(&mut text, "installed", self.packages.iter().map(ToString::to_string));
        for (name, output) in [("stdout", &self.stdout.text), ("stderr", &self.stderr.text)] {
            if !output.is_empty() {
                text += &format!("{name}:\n{}\n", output.strip_suffix('\n').unwrap_or(output));
            }
        }
        if self.stdout.text.is_empty() && self.stderr.text.is_empty() {
            text += "(no output)\n";
        }
        text += &format!("{}\n", self.ending());
        let denied = self.denial_groups().into_iter().map(|group| {
            let advice = group.first.advice_for_model().map(|it| format!("; {it}"));
            format!("{group}{}", advice.unwrap_or_default())
        });
        list(&mut text, "denied", denied);
        list(
            &mut text,
            "not kept, because its folder is private to the command",
            self.discarded.iter().cloned(),
        );
        list(&mut text, "killed when the command ended", self.killed.iter().cloned());
        let job = self.job.as_deref().unwrap_or_default();
        list(&mut text, &format!("still running, as job {job}"), self.left_running.iter().cloned());
        list(&mut text, "warnings", self.warnings.iter().cloned());
        text
    }

    /// How it ended, in a few words.
    #[doc(hidden)]
    pub fn ending(&self) -> String {
        match (self.status, self.limit, self.signal) {
            (Status::TimedOut, ..) => {
                format!("timed out after {:.1} s", self.duration_ms as f64 / 1e3)
            }
            (Status::Cancelled, ..) => "cancelled".into(),
            (_, Some(limit), _) => {
                let (name, option) = match limit {
                    Limit::Memory => ("memory", "memory"),
                    Limit::Processes => ("process", "max-processes"),
                    Limit::Cpu => ("CPU time", "cpu-time"),
                    Limit::Disk => ("disk", "disk"),
                };
                let key = option.replace('-', "_");
                format!(
                    "ended for exceeding the {name} limit, which --{option} or limits.{key} raises"
                )
            }
            (.., Some(signal)) => format!("killed by signal {signal}"),
            _ => format!("exit code {}", self.exit_code),
        }
    }
}

fn list(text: &mut String, title: &str, lines: impl ExactSizeIterator<Item = String>) {
    let count = lines.len();
    if count > 0 {
        *text += &format!("{title}:\n");
    }
    text.extend(lines.take(MAX_LINES).map(|line| format!("  {}\n", printable(&line))));
    if count > MAX_LINES {
        *text += &format!("  and {} more\n", count - MAX_LINES);
    }
}
