//! A recorded run that is in no session, as an overseer sees and stops it.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};

use super::Feed;
use super::execution::Execution;
use crate::timeline::{Directive, Scribe};
use crate::{Error, Report};

impl Execution {
    /// A feed that has been told of the start. With a scribe, it also fills a timeline.
    pub fn feed(&self, scribe: Option<&Scribe>, is_polled: bool) -> Feed {
        let (id, limit) = (&self.context.id, self.context.policy.limits.output_or_default());
        let trace = scribe.map(|scribe| scribe.begin(id, &self.script, &self.cwd));
        let feed = Feed::new(id.clone(), limit, is_polled).traced(trace);
        let (command, cwd) = (self.script.clone(), self.cwd.to_string_lossy().into());
        feed.push(crate::EventKind::Started { command, cwd });
        feed
    }
}

/// The way to the workspace's timeline, and back.
pub struct Overseen {
    pub scribe: std::sync::Arc<Scribe>,
    stop: std::io::PipeReader,
}

impl Overseen {
    /// `None` unless a record was asked for. A run that can't be shown still runs.
    pub fn of(execution: &Execution, is_stoppable: bool) -> Option<Self> {
        let context = Some(&execution.context).filter(|context| context.needs_record)?;
        let (id, (stop, stopper)) = (context.id.clone(), std::io::pipe().ok()?);
        let obey = move |order: &Directive| match order {
            Directive::Stop(run) if *run == id && is_stoppable => {
                Some((&stopper).write_all(b"x").map_err(Error::io("stop the run")))
            }
            Directive::Stop(run) if *run == id => {
                Some(Err(Error::invalid("only the program that started this run can stop it")))
            }
            _ => None,
        };
        Some(Self { scribe: Scribe::of_run(&context.policy.places, obey).ok()?, stop })
    }

    /// Can be read once the run is to be stopped.
    pub fn stop(&self) -> BorrowedFd<'_> {
        self.stop.as_fd()
    }

    pub fn wait(
        self,
        execution: &mut Execution,
        cancel: Option<BorrowedFd<'_>>,
    ) -> Result<Report, Error> {
        let feed = execution.feed(Some(&self.scribe), false);
        feed.finish(execution.wait(cancel.or(Some(self.stop())), Some(&feed)));
        feed.wait()
    }
}

impl Drop for Overseen {
    fn drop(&mut self) {
        self.scribe.close();
    }
}
