//! What a question is about.

use super::Place;
use super::late_answers::LateAnswers;
use crate::session::listed::is_among;
use crate::{Denial, Grant};

/// One refused action whose grant may be offered.
pub struct Attempt<'a> {
    pub place: &'a Place,
    pub denial: &'a Denial,
    pub words: &'a [String],
    pub grant: Grant,
}

impl<'a> Attempt<'a> {
    pub fn new(place: &'a Place, denial: &'a Denial) -> Option<Self> {
        let words = denial.grant.as_deref().filter(|_| denial.may_be_offered())?;
        let grant = Grant::new(words).ok().filter(|it| it.check(&place.workspace).is_ok())?;
        Some(Self { place, denial, words, grant })
    }

    pub fn late_answers(&self) -> LateAnswers {
        LateAnswers::of(self.place)
    }

    pub fn is_remembered(&self) -> bool {
        is_among(&self.grant, &self.place.sandbox().remembered().unwrap_or_default())
    }
}
