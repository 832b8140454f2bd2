//! What the latest run hid and how much it would keep. `undo` and `diff` are not given that run's
//! options, and must not store or show what those hid.

use std::io::ErrorKind;
use std::path::PathBuf;

use stockade_fs::{Context, Error, Result, as_bytes, as_path};

use super::Store;
use super::codec::{Coded, encode};
use crate::tree::Name;
use crate::{Limits, Secrets};

#[derive(Clone, Default)]
pub(crate) struct Terms {
    pub secrets: Secrets,
    pub limits: Limits,
}

impl PartialEq for Terms {
    fn eq(&self, other: &Self) -> bool {
        (&self.secrets.hidden, &self.secrets.globs, self.limits)
            == (&other.secrets.hidden, &other.secrets.globs, other.limits)
    }
}

impl Coded for Terms {
    fn put(&self, out: &mut Vec<u8>) {
        let hidden = self.secrets.hidden.iter().map(|path| Name::from(as_bytes(path)));
        hidden.collect::<Vec<_>>().put(out);
        self.secrets.globs.put(out);
        (self.limits.runs as u64, (self.limits.bytes, self.limits.file_bytes)).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let hidden = Vec::<Name>::take(input)?;
        let hidden = hidden.iter().map(|path| PathBuf::from(as_path(path)));
        let secrets = Secrets::new(hidden, Coded::take(input)?);
        let (runs, (bytes, file_bytes)) = <(u64, _)>::take(input)?;
        Some(Self { secrets, limits: Limits { runs: runs as usize, bytes, file_bytes } })
    }
}

impl Store {
    pub fn terms(&self) -> Result<Terms> {
        let path = self.path.join("terms");
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Terms::default()),
            read => Terms::take(&mut &read.doing("read", &path)?[..]).ok_or(Error::Format(path)),
        }
    }

    pub fn set_terms(&self, terms: &Terms) -> Result<()> {
        if self.terms().is_ok_and(|saved| saved == *terms) {
            return Ok(());
        }
        stockade_fs::state::save(&self.path.join("terms"), &encode(terms))
    }
}
