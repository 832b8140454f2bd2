//! Targets for `fuzz/run`. Each panics if a parser breaks a promise.

use std::collections::BTreeSet;
use std::{env, fs};

use crate::forks::merge_text;
use crate::store::HistoryStore;

/// A damaged journal is cut back to what was read of it, which then reads the same.
pub fn journal(input: &[u8]) {
    let path = env::temp_dir().join(format!("stockade-fuzz-{}.journal", std::process::id()));
    fs::write(&path, input).expect("the temp folder is writable");
    let store = HistoryStore::at(&path, &path);
    let read = || Some(BTreeSet::from_iter(store.adopt(&path)?.edits.into_keys()));
    let (first, kept) = (read(), fs::read(&path).expect("it is too new to be removed"));
    assert!(input.starts_with(&kept));
    assert_eq!((read(), fs::read(&path).ok()), (first, Some(kept)));
}

/// A base and two sides, with a NUL between them. A change of one side alone is taken as it is, and
/// a merge, clean or marked, has each line that a side has added.
pub fn merge(input: &[u8]) {
    let mut parts = input.split(|&byte| byte == 0);
    let sides @ [base, ours, theirs] = [(); 3].map(|()| parts.next().unwrap_or_default());
    assert_eq!(merge_text([base, ours, base]).as_deref(), Ok(ours));
    assert_eq!(merge_text([base, base, theirs]).as_deref(), Ok(theirs));
    let (Ok(merged) | Err(merged)) = merge_text(sides);
    let [base, ours, theirs, merged] = [base, ours, theirs, &merged].map(|text| {
        BTreeSet::from_iter(text.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end))
    });
    assert!(ours.union(&theirs).all(|line| base.contains(line) || merged.contains(line)));
}
