//! Pages of a session's or a workspace's timeline.

use std::cell::OnceCell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ControlClient;
use super::grants::GrantsInEffect;
use super::records::{Record, Records};
use super::row::Row;
use super::search::Search;
use super::workspaces::Stored;
use crate::session::listed::ListedRun;
use crate::timeline::{Activity, ActivityState, Selection};
use crate::{Error, ErrorCode};

const PAGE: usize = 50;

/// Which rows to give.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Their kind.
    pub only: Selection,
    /// Words that each must match.
    pub search: String,
    /// Only this one, and its steps.
    pub run: Option<String>,
    /// The `older` of the page before.
    pub page: Option<u64>,
}

/// Some rows, the latest first. The first page has every one that is running.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// At most 50, and those running.
    pub rows: Vec<Row>,
    /// Names the next page, if there is one.
    pub older: Option<u64>,
}

/// Makes the rows that one query wants.
struct Pager<'a> {
    control: &'a ControlClient,
    query: &'a Query,
    search: Search,
    stored: Stored,
    /// Most of a session's pages need none.
    records: OnceCell<Records<'a>>,
    grants: GrantsInEffect,
}

/// What may become a row, after the time by which it is paged, in microseconds since 1970.
type Candidate<'a> = Result<(u64, Source<'a>), Error>;

enum Source<'a> {
    Timeline(Box<Activity>),
    History(&'a str),
}

impl ControlClient {
    /// A session's timeline. That of a listed run is its workspace's, but for its denials.
    pub fn timeline(&self, session: &str, query: &Query) -> Result<Page, Error> {
        let Some((run, about)) = ListedRun::find(&self.state, session) else {
            let workspace = crate::session::store::find(&*self.store, session)?.workspace;
            return Pager::new(self, Stored::at(&self.state, &workspace), Some(session), query)
                .page_of_session(session);
        };
        let stored = Stored::at(&self.state, about.workspace.as_ref());
        let pager = Pager::new(self, stored, Some(session), query);
        if query.only != Selection::Denials {
            return pager.page_of_workspace(&about.workspace);
        }
        let rows = run.log().into_iter().filter_map(|it| pager.wanted(it, None));
        Ok(Page { rows: rows.collect(), older: None })
    }

    /// The kept runs of a workspace and its forks, whoever made them, and the recorded runs that
    /// were watched there.
    pub fn kept_runs(&self, workspace: &str, query: &Query) -> Result<Page, Error> {
        Pager::new(self, self.stored(workspace)?, None, query).page_of_workspace(workspace)
    }
}

impl<'a> Pager<'a> {
    fn new(
        control: &'a ControlClient,
        stored: Stored,
        session: Option<&str>,
        query: &'a Query,
    ) -> Self {
        let grants = control.grants_in_effect(&stored.path.to_string_lossy(), session);
        let search = Search::parse(&query.search);
        Self { control, query, search, stored, records: OnceCell::new(), grants }
    }

    fn records(&self) -> Result<&Records<'a>, Error> {
        if let Some(records) = self.records.get() {
            return Ok(records);
        }
        let records = Records::of(&self.stored, &self.control.records)?;
        Ok(self.records.get_or_init(|| records))
    }

    fn before(&self) -> u64 {
        self.query.page.unwrap_or(u64::MAX)
    }

    fn page_of_session(&self, session: &str) -> Result<Page, Error> {
        self.page(session, self.in_timeline(session))
    }

    fn page_of_workspace(&self, workspace: &str) -> Result<Page, Error> {
        let records = self.records()?;
        let kept = records.entries().map(|it| (it.ended / 1000, Source::History(&it.id)));
        let is_kept =
            |it: &Candidate<'_>| matches!(it, Ok((_, Source::Timeline(it))) if records.has(&it.id));
        let mut kept = kept.skip_while(|(time, _)| *time >= self.before()).peekable();
        let mut watched = self.in_timeline(workspace).filter(|it| !is_kept(it)).peekable();
        let merged = std::iter::from_fn(|| {
            let latest_kept = kept.peek().map(|(time, _)| *time);
            let is_later =
                |it: &Candidate<'_>| !it.as_ref().is_ok_and(|it| Some(it.0) < latest_kept);
            watched.next_if(is_later).or_else(|| kept.next().map(Ok))
        });
        self.page(workspace, merged)
    }

    /// An owner's activities, the latest first. They are read as they are needed.
    fn in_timeline<'b>(&'b self, owner: &'b str) -> impl Iterator<Item = Candidate<'b>> {
        let (mut before, mut batch) = (self.before(), Vec::new().into_iter());
        std::iter::from_fn(move || {
            if batch.len() == 0 {
                match self.control.database.latest(owner, self.query.only, before, PAGE + 1) {
                    Ok(activities) => batch = activities.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
            let activity = batch.next()?;
            before = activity.started_us;
            Some(Ok((before, Source::Timeline(activity.into()))))
        })
    }

    fn page<'b>(
        &self,
        owner: &str,
        candidates: impl Iterator<Item = Candidate<'b>>,
    ) -> Result<Page, Error> {
        if let Some(run) = &self.query.run {
            return self.page_of_run(run);
        }
        let (mut rows, mut last, mut older) = (Vec::new(), 0, None);
        for candidate in candidates {
            let (time, source) = candidate?;
            let Some(row) = self.row(source)? else { continue };
            if rows.len() == PAGE {
                older = Some(last);
                break;
            }
            last = time;
            rows.push(row);
        }
        if self.query.page.is_none() {
            for running in self.control.database.running(owner)? {
                if rows.iter().all(|row| row.activity.id != running.id) {
                    rows.extend(self.row(Source::Timeline(running.into()))?);
                }
            }
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.activity.started_us));
        Ok(Page { rows, older })
    }

    fn page_of_run(&self, id: &str) -> Result<Page, Error> {
        let source = match self.control.database.activity(id)? {
            Some(activity) if !self.records()?.has(id) => Source::Timeline(activity.into()),
            _ => Source::History(id),
        };
        let mut rows = Vec::from_iter(self.row(source)?);
        for step in self.records()?.steps(id) {
            rows.extend(self.row(Source::History(&step))?);
        }
        match rows.is_empty() {
            true => {
                Err(Error::new(ErrorCode::NotFound, format!("the run {id:?} is no longer kept")))
            }
            false => Ok(Page { rows, older: None }),
        }
    }

    fn row(&self, source: Source<'_>) -> Result<Option<Row>, Error> {
        match source {
            Source::Timeline(activity) if activity.state == ActivityState::Running => {
                let steps = self.records()?.steps(&activity.id).len();
                Ok(self.wanted(*activity, None).map(|row| Row { steps, ..row }))
            }
            Source::Timeline(activity) => {
                let may_be_kept =
                    activity.is_in_history || activity.state == ActivityState::Interrupted;
                let records = may_be_kept.then(|| self.records()).transpose()?;
                let record = records.and_then(|records| records.get(&activity.id));
                Ok(self.wanted(*activity, record.as_ref().zip(records)))
            }
            Source::History(id) => {
                let records = self.records()?;
                let Some(record) = records.get(id) else { return Ok(None) };
                let Some(mut row) =
                    self.wanted(Activity::of_record(&record), Some((&record, records)))
                else {
                    return Ok(None);
                };
                if let Some(Activity { cwd, samples, .. }) = self.control.database.activity(id)? {
                    (row.activity.cwd, row.activity.samples) = (cwd, samples);
                }
                Ok(Some(row))
            }
        }
    }

    fn wanted(
        &self,
        activity: Activity,
        kept: Option<(&Arc<Record>, &Records<'_>)>,
    ) -> Option<Row> {
        let (mut row, record) = (Row::new(activity, kept, &self.grants), kept.map(|it| &**it.0));
        let is_selected = match self.query.only {
            Selection::Changes => row.changed > 0,
            only => row.activity.is_among(only),
        };
        if !(is_selected && self.search.finds(&row, record)) {
            return None;
        }
        if let Some(record) = record {
            row.name_files(&record.files, |file| file.paths().any(|it| self.search.names(it)));
        }
        Some(row)
    }
}
