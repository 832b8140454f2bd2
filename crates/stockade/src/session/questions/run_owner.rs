//! A run that is in no [`Session`](crate::Session), or a named session, as the owner of questions.

use std::sync::{Arc, Mutex, OnceLock};

use stockade_fs::lock;

use super::{Listener, Owner, Place, Questions};
use crate::audit::Trail;
use crate::session::listed::{ListedRun, Listing};
use crate::session::store::Store;
use crate::state::id;
use crate::timeline::{Activity, ActivityKind, DenialLog};
use crate::{Denial, Error, Grant, SessionKind, SqliteStore};

pub struct RunOwner {
    kind: SessionKind,
    /// Of its agent or its session.
    name: Option<String>,
    /// False for a call of a named session, whose holder keeps the listing.
    lists: bool,
    listed: OnceLock<ListedRun>,
    listing: Mutex<Option<Listing>>,
}

impl RunOwner {
    /// Is listed from its first question or denial on.
    pub fn plain() -> Self {
        Self::new(SessionKind::Run, None, true)
    }

    pub fn agent(name: &str) -> Self {
        Self::new(SessionKind::Agent, Some(name), true)
    }

    pub fn holder(session: &str) -> Self {
        Self::new(SessionKind::Named, Some(session), true)
    }

    pub fn call(session: &str) -> Self {
        Self::new(SessionKind::Named, Some(session), false)
    }

    fn new(kind: SessionKind, name: Option<&str>, lists: bool) -> Self {
        let (listed, listing) = Default::default();
        Self { kind, name: name.map(Into::into), lists, listed, listing }
    }

    /// Whether it is listed even with no question.
    pub fn is_long(&self) -> bool {
        self.kind != SessionKind::Run
    }

    /// `None` while no other process can know of it.
    fn known(&self, place: &Place) -> Option<&ListedRun> {
        match (self.kind, &self.name) {
            (SessionKind::Named, Some(name)) => Some(
                self.listed.get_or_init(|| ListedRun::named(&place.state, &place.workspace, name)),
            ),
            _ => self.listed.get(),
        }
    }

    fn identity(&self, place: &Place) -> &ListedRun {
        let new = || self.listed.get_or_init(|| ListedRun::at(&place.state, &id::new()));
        self.known(place).unwrap_or_else(new)
    }

    /// A named session's and an agent's entries have the id under which it is listed.
    pub fn own_trail(&self, trail: Trail) -> Trail {
        if !self.is_long() {
            return trail;
        }
        let place = Place { state: trail.state.clone(), workspace: trail.workspace.clone() };
        trail.of_session(&self.identity(&place).id, self.name.as_deref())
    }

    /// Has it appear in `stockade sessions` until it ends.
    pub fn list(&self, place: &Place) -> Result<&ListedRun, Error> {
        let listed = self.identity(place);
        if let listing @ None = &mut *lock(&self.listing)
            && self.lists
        {
            *listing = Some(listed.hold(self.kind, self.name.clone(), &place.workspace)?);
        }
        Ok(listed)
    }

    /// Takes it off the list, whoever still has its sandbox's options.
    pub fn end(&self) {
        lock(&self.listing).take();
    }
}

impl Owner for RunOwner {
    fn register(&self, place: &Place) -> Result<(String, Arc<dyn Store>), Error> {
        Ok((self.list(place)?.id.clone(), SqliteStore::open(&place.state)?))
    }

    fn has_listener(&self, place: &Place) -> bool {
        Listener::is_any(&place.state, self.known(place).map(|it| &*it.id))
    }

    fn grant(&self, place: &Place, grant: Grant) -> Result<(), Error> {
        self.list(place)?.grant(&place.sandbox(), &grant)
    }

    fn granted(&self, place: &Place) -> Vec<Grant> {
        self.known(place).map(ListedRun::grants).unwrap_or_default()
    }

    fn shares_requests(&self) -> bool {
        self.kind == SessionKind::Named
    }
}

impl Questions<RunOwner> {
    /// Lists a plain run at its first denial, so that a long one can be helped from elsewhere.
    pub fn denial_log(
        self: &Arc<Self>,
        run: &str,
        script: &str,
    ) -> impl FnMut(Vec<Denial>) + Send + use<> {
        let (questions, mut known) = (self.clone(), Vec::new());
        let command = Activity::new(ActivityKind::Command, run, script);
        move |denials| {
            let earlier = known.len();
            denials.into_iter().for_each(|denial| crate::denials::record(&mut known, denial));
            let place = questions.place().filter(|_| known.len() > earlier);
            if let Some(Ok(listed)) = place.map(|place| questions.owner.list(place)) {
                known[earlier..].iter().for_each(|denial| listed.note_denial(&command, denial));
            }
        }
    }
}

impl DenialLog for Questions<RunOwner> {
    fn note_denial(&self, command: &Activity, denial: &Denial) {
        if let Some(listed) = self.place().and_then(|place| self.owner.known(place)) {
            listed.note_denial(command, denial);
        }
    }
}
