//! Looks up refs by name, in a git folder whose files need not lie in one place.

use std::collections::BTreeMap;
use std::path::Path;

use stockade_fs::as_path;

use super::refs::{lines, tables_in};
use super::reftable::RefValue;
use super::{from_hex, to_hex};

/// The refs of one repository.
pub struct Refs<R> {
    read: R,
    /// Those in `packed-refs` or in reftables. `None` stands for one that is deleted or symbolic.
    listed: BTreeMap<Vec<u8>, Option<String>>,
}

impl<R: Fn(&Path) -> Option<Vec<u8>>> Refs<R> {
    /// `read` gives the file at a path from the git folder.
    pub fn new(read: R) -> Self {
        let packed = read("packed-refs".as_ref()).unwrap_or_default();
        let packed =
            lines(&packed).map(|(id, name)| (name.to_vec(), from_hex(id).map(|it| to_hex(&it))));
        let mut listed = BTreeMap::from_iter(packed);
        let mut records = tables_in(&read);
        // The second record of an annotated tag has what it peels to.
        records
            .dedup_by(|peeled, tag| peeled.name == tag.name && tag.name.starts_with(b"refs/tags/"));
        for record in records {
            let id = if let RefValue::Id(id) = record.value { Some(to_hex(&id)) } else { None };
            listed.insert(record.name, id);
        }
        Self { read, listed }
    }

    /// What a ref points at, in hex, unless it is missing or symbolic.
    pub fn get(&self, name: &[u8]) -> Option<String> {
        let loose = (self.read)(as_path(name)).and_then(|text| from_hex(text.trim_ascii()));
        loose.map(|id| to_hex(&id)).or_else(|| self.listed.get(name)?.clone())
    }

    /// The names that are packed or in a table otherwise than in `other`.
    pub fn listed_unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Vec<u8>> + 'a {
        let unlike = self.listed.iter().filter(|(name, id)| other.listed.get(*name) != Some(id));
        unlike.map(|(name, _)| name.clone())
    }
}
