//! Tells the recorders of different processes about each other's runs.
//!
//! The file holds a token of the latest run to begin, then one byte for each slot: 1 while it has a
//! run going. A recorder sets its byte, reads the others', and then writes its token, so of two
//! runs that overlap each learns of the other, by its byte or by its token.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use stockade_fs::{Context, Result};

use super::Store;

const TOKEN: usize = 8;

pub(crate) struct Activity {
    file: File,
    path: PathBuf,
    slot: usize,
    token: [u8; TOKEN],
}

/// What other recorders are doing.
pub(crate) struct Others {
    /// The slots with a run going, or with one that was killed.
    pub busy: Vec<usize>,
    /// One of them has begun a run since this recorder last did.
    pub began: bool,
}

impl Activity {
    pub fn open(store: &Store, slot: usize) -> Result<Self> {
        let path = store.path.join("activity");
        let token = RandomState::new().hash_one(slot).to_le_bytes();
        Ok(Self { file: super::open(&path)?, path, slot, token })
    }

    pub fn is_any_busy(store: &Store) -> bool {
        let bytes = std::fs::read(store.path.join("activity")).unwrap_or_default();
        bytes.iter().skip(TOKEN).any(|&byte| byte != 0)
    }

    pub fn set_busy(&self, slot: usize, busy: bool) -> Result<()> {
        self.file.write_all_at(&[busy.into()], (TOKEN + slot) as u64).doing("write", &self.path)
    }

    pub fn announce(&self) -> Result<()> {
        self.file.write_all_at(&self.token, 0).doing("write", &self.path)
    }

    pub fn others(&self) -> Result<Others> {
        let mut bytes = [0; 4096];
        let length = self.file.read_at(&mut bytes, 0).doing("read", &self.path)?;
        let busy = (TOKEN..length).filter(|&at| bytes[at] != 0).map(|at| at - TOKEN);
        Ok(Others {
            busy: busy.filter(|&slot| slot != self.slot).collect(),
            began: bytes[..TOKEN] != self.token,
        })
    }
}
