//! Without inotify, every snapshot looks at everything.

use std::path::Path;

use super::Names;
use crate::tree::Name;

pub(crate) enum Watch {}

impl Watch {
    pub fn new(_: &Path) -> Option<Self> {
        None
    }

    pub fn is_complete(&self) -> bool {
        match *self {}
    }

    pub fn add(&mut self, _: &Name, _: u64) {
        match *self {}
    }

    pub fn drain(&mut self) -> (Names, bool) {
        match *self {}
    }
}
