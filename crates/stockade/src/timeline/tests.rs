use std::path::Path;

use super::buffer::TAIL_BYTES;
use super::database::Database;
use super::*;
use crate::{Error, Sandbox};

fn writer(state: &Path) -> std::sync::Arc<Writer> {
    stockade_fs::state::private_folders(&state.join(crate::state::SESSIONS)).unwrap();
    Writer::of_session(state, "session").unwrap()
}

fn write(database: &Database, buffer: &ActivityBuffer) {
    let update = [buffer.update(true).unwrap()];
    database.write("session", &update).unwrap();
    buffer.was_written(&update[0]);
}

#[test]
fn output_reaches_the_disk_only_while_somebody_watches() {
    for is_watched in [false, true] {
        let state = tempfile::tempdir().unwrap();
        let watch = || {
            crate::control::ControlClient::open(&Sandbox::new().state_folder(state.path())).unwrap()
        };
        let (_watching, writer) =
            (is_watched.then(watch), writer(&state.path().canonicalize().unwrap()));
        let buffer = writer.begin("run", "cat key", Path::new("/"));
        buffer.output(b"secret");
        buffer.finish(&Err(Error::invalid("lost")));
        writer.close();
        let control = watch();
        assert_eq!(
            Database::at(state.path()).activity("run").unwrap().unwrap().error.unwrap(),
            "lost"
        );
        assert_eq!(control.output("run", 0).unwrap().bytes == b"secret", is_watched);
    }
}

#[test]
fn tail_is_the_true_end_of_the_output_whatever_the_pace() {
    let state = tempfile::tempdir().unwrap();
    let (_scribe, database) = (writer(state.path()), Database::at(state.path()));
    let (buffer, mut all) =
        (ActivityBuffer::new(Activity::new(ActivityKind::Command, "run", "")), Vec::new());
    for size in [5, 70_000, 70_000, 3, 900_000, 1, TAIL_BYTES] {
        let seen = all.len();
        all.extend((seen..seen + size).map(|at| (at % 251) as u8));
        all[seen..].chunks(50_000).for_each(|chunk| buffer.output(chunk));
        write(&database, &buffer);
        for from in [0, seen, all.len() - 1, all.len()] {
            let offset = from.max(all.len().saturating_sub(TAIL_BYTES));
            let wanted = Tail { offset: offset as u64, bytes: all[offset..].into() };
            assert!(database.output("run", from as u64).unwrap() == wanted, "{size} from {from}");
        }
    }
}

#[test]
fn long_run_keeps_few_samples_and_its_peak() {
    let buffer = ActivityBuffer::new(Activity::default());
    for tick in 0..10_000 {
        buffer.sample(Sample {
            elapsed_ms: tick,
            cpu_ms: tick,
            memory_bytes: (tick == 777).into(),
        });
    }
    let samples = buffer.update(true).unwrap().activity.unwrap().samples;
    assert!((60..=120).contains(&samples.len()), "{}", samples.len());
    assert_eq!(samples.last().unwrap().elapsed_ms, 9999);
    assert_eq!(samples.iter().map(|it| it.memory_bytes).sum::<u64>(), 1);
}

#[test]
fn full_database_drops_the_oldest_with_their_output() {
    let state = tempfile::tempdir().unwrap();
    let (_scribe, database) = (writer(state.path()), Database::at(state.path()));
    for id in 0..40 {
        let buffer = ActivityBuffer::new(Activity::new(ActivityKind::Command, &id.to_string(), ""));
        buffer.output(&[7; 50_000]);
        write(&database, &buffer);
    }
    database.trim(1 << 20);
    let has = |id| {
        (database.activity(id).unwrap().is_some(), database.output(id, 0).unwrap().bytes.len())
    };
    assert_eq!([has("0"), has("39")], [(false, 0), (true, 50_000)]);
}
