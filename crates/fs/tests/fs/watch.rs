use std::fs;
use std::iter::{empty, once};

use stockade_fs::watch::{ChangeDetector, EventKind, Interest, Watcher};

#[test]
fn writes_and_closes_come_in_their_order_until_the_watch_is_removed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let watcher = Watcher::new().unwrap();
    let watch = watcher.add(file.path(), Interest::Writes).unwrap();
    fs::write(file.path(), "one").unwrap();
    watcher.remove(watch);
    fs::write(file.path(), "two").unwrap();
    let mut kinds = Vec::new();
    assert!(watcher.read(|event| kinds.extend((event.watch == watch).then_some(event.kind))));
    kinds.dedup();
    assert_eq!(kinds, [EventKind::Written, EventKind::Closed, EventKind::Unwatched]);
}

#[test]
fn generation_moves_only_for_what_its_own_detector_covers() {
    let folder = tempfile::tempdir().unwrap();
    let [covered, other] = ["covered", "other"].map(|name| folder.path().join(name));
    let (by_name, whole) = (ChangeDetector::default(), ChangeDetector::default());
    by_name.cover_paths(once(&*covered), empty());
    whole.cover_paths(empty(), once(folder.path()));
    let before = (by_name.changes().0, whole.changes().0);

    fs::write(other, "").unwrap();
    assert_eq!(by_name.changes().0, before.0);
    assert_ne!(whole.changes().0, before.1);

    // The two share the folder's watch.
    drop(whole);
    assert_eq!(by_name.changes().0, before.0);
    fs::write(covered, "").unwrap();
    assert_ne!(by_name.changes().0, before.0);
}
