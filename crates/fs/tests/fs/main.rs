//! The watcher and the worker pool.

#[cfg(target_os = "linux")]
mod watch;

#[test]
fn every_item_is_worked_on_once_and_the_order_is_kept() {
    for count in [0, 1, 999, 1000, 5001] {
        let items = Vec::from_iter(0..count);
        assert_eq!(stockade_fs::map_chunks(&items, <[u32]>::to_vec).concat(), items);
    }
}
