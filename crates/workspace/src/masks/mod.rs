//! Follows each mounted protection through a run. The host can detach one by replacing its file, and
//! until it is mounted again the command can write there.

mod merge_back;

use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use merge_back::merge_back;

use crate::confined::{self, Content, FileKind};
use crate::git::config::{Config, merge, names_a_program};
use crate::sweep::repository::CONFIG;
use crate::sweep::{Baseline, Finding};
use crate::{Identity, Kind, Protection};

/// The kernel reports a write after making it, so a report this soon may be of bytes already read.
const LATE_REPORT: Duration = Duration::from_millis(100);

/// What happened at a protected name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// Another file was renamed onto it.
    Replaced,
    /// It was removed or renamed away.
    Vacated,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only inotify tells of it"))]
    Created,
    Written,
    /// A descriptor for writing was closed, which is the only trace of a write through `mmap`.
    Closed,
}

/// Whose the present content is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Author {
    /// Nothing has happened since the last verdict.
    Settled,
    /// The mount was in place, so only the host could act.
    Host,
    /// The host replaced the file while nothing watched what came next.
    Unseen,
    Anyone,
}

#[derive(Debug)]
pub(crate) struct Mask {
    pub protection: Protection,
    /// Of the file that the mount was last put on.
    pub identity: Option<Identity>,
    /// Whether the mount must be made again.
    pub detached: bool,
    /// Whether the baseline relies on this mount.
    is_checked: bool,
    author: Author,
    /// Whether the command may have a way to this file that goes around the mount.
    exposed: bool,
    /// The content that the user is known to have written.
    trusted: Option<Content>,
    /// What was trusted before the host's last replacement, and when that was accepted.
    previous: Option<(Content, Instant)>,
    /// The content as it was read, to be judged once no later event has turned up.
    observed: Option<Content>,
}

impl Mask {
    pub fn new(protection: &Protection, baseline: &Baseline) -> Self {
        let status = confined::status(&protection.path).ok();
        let is_checked = baseline.mounted.contains_key(&protection.path);
        let trusted = status
            .filter(|it| is_checked && it.kind != FileKind::Folder)
            .and_then(|_| Content::read(&protection.path).ok());
        Self {
            protection: protection.clone(),
            identity: status.map(|status| status.identity),
            detached: false,
            is_checked,
            author: Author::Settled,
            exposed: status.is_some_and(|status| status.shared),
            trusted,
            previous: None,
            observed: None,
        }
    }

    pub fn note(&mut self, event: Event) {
        let in_place = matches!(event, Event::Written | Event::Closed);
        self.author = match (self.author, event) {
            (Author::Settled | Author::Host, _) if in_place && !self.exposed => Author::Host,
            (Author::Settled, Event::Replaced) => Author::Host,
            (Author::Host, Event::Replaced) if !self.detached && !self.exposed => Author::Host,
            _ => Author::Anyone,
        };
        if let Some((content, accepted)) = self.previous.take()
            && (event == Event::Closed
                || (event == Event::Written && accepted.elapsed() < LATE_REPORT))
        {
            self.trusted = Some(content);
        }
        self.detached |= !in_place;
        self.exposed |= !in_place;
        self.observed = None;
    }

    /// Treats the present content as anyone's.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only inotify tells of it"))]
    pub fn distrust(&mut self) {
        self.author = Author::Anyone;
    }

    /// Looks for what no event reported. With `missed`, events were lost that the command may have caused.
    pub fn catch_up(&mut self, missed: bool) {
        let now = confined::status(&self.protection.path).ok().map(|status| status.identity);
        // Seatbelt's rule stays with the path, so there only the host can have replaced the file.
        if now != self.identity && !self.detached && cfg!(target_os = "linux") {
            self.note(if now.is_some() { Event::Replaced } else { Event::Vacated });
            if self.author == Author::Host {
                self.author = if missed { Author::Anyone } else { Author::Unseen };
            }
        } else if self.exposed && self.author == Author::Settled {
            (self.author, self.observed) = (Author::Anyone, None);
        }
    }

    /// Whether the content has to be read before it can be judged.
    pub fn needs_look(&self) -> bool {
        self.detached
            || (self.author != Author::Settled && self.observed.is_none() && self.trusted.is_some())
    }

    /// Records what is at the name now. Call it before mounting, and [`Self::read`] after.
    pub fn look(&mut self) -> Option<FileKind> {
        let status = confined::status(&self.protection.path).ok();
        self.identity = status.map(|status| status.identity);
        self.detached = false;
        status.map(|status| status.kind)
    }

    pub fn read(&mut self) {
        let Some(trusted) = &self.trusted else { return };
        let path = &self.protection.path;
        if self.exposed && confined::has_second_name(path) {
            self.author = Author::Anyone;
        }
        // What can't be read is recorded as a symlink to nothing, which equals no real content.
        let unreadable = |_| {
            if self.identity.is_some() {
                Content { bytes: Vec::new(), mode: None }
            } else {
                trusted.clone()
            }
        };
        self.observed = Some(Content::read(path).unwrap_or_else(unreadable));
    }

    /// Whether this is a folder that lost its mount, with the command free to refill it.
    pub fn is_lost_folder(&self) -> bool {
        self.trusted.is_none() && self.author == Author::Anyone && self.detached
    }

    /// Whether the user's file has left for good, so that whatever has its name now is another.
    pub fn is_obsolete(&self, baseline: &Baseline) -> bool {
        self.is_checked && !baseline.mounted.contains_key(&self.protection.path)
    }

    /// Accepts the content that was read, or says how to repair it.
    pub fn judge(&mut self, baseline: &Baseline) -> Option<Finding> {
        // A vacant name has no mount, so whatever comes next is anyone's.
        let next = if self.identity.is_some() { Author::Settled } else { Author::Anyone };
        if self.needs_look() {
            return None;
        }
        let author = std::mem::replace(&mut self.author, next);
        let observed = self.observed.clone().filter(|_| author != Author::Settled)?;
        let trusted = self.trusted.clone().filter(|trusted| !trusted.same_as(&observed))?;
        let Protection { path, rule, .. } = &self.protection;
        let is_config = rule == CONFIG || matches!(self.protection.kind, Kind::PrivateCopy { .. });
        let finding = match author {
            _ if !baseline.mounted.contains_key(path) => None,
            Author::Unseen | Author::Anyone if is_config => {
                repair_config(path, &trusted, &observed, author, baseline)
            }
            Author::Anyone => Some(Finding::new(path, rule).replaced_by(trusted.clone())),
            _ => None,
        };
        self.previous = (author == Author::Host && self.exposed).then(|| (trusted, Instant::now()));
        self.trusted =
            finding.as_ref().map_or(Some(observed), |finding| finding.replacement.clone());
        finding
    }
}

fn repair_config(
    path: &Path,
    trusted: &Content,
    observed: &Content,
    author: Author,
    baseline: &Baseline,
) -> Option<Finding> {
    let finding = Finding::new(path, CONFIG);
    let parse =
        |content: &Content| Config::parse(content.bytes.clone()).filter(|_| !content.is_symlink());
    let merged = parse(trusted).zip(parse(observed)).and_then(|(before, after)| {
        let judge = baseline.judge(path.parent()?, Some(&before), &after);
        let is_unseen = author == Author::Unseen;
        merge(&before, &after, &before, |key, value| match value {
            Some(value) => judge.may_set(key, value) || is_unseen && !names_a_program(key, value),
            None => judge.may_remove(key) || is_unseen,
        })
    });
    let Some(merged) = merged else { return Some(finding.replaced_by(trusted.clone())) };
    (!merged.dropped.is_empty()).then(|| Finding {
        dropped: merged.dropped,
        ..finding.replaced_by(trusted.with_bytes(merged.text))
    })
}
