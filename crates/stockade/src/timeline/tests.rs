use std::path::Path;

use super::book::Book;
use super::trace::TAIL_BYTES;
use super::*;
use crate::{Error, Sandbox};

fn scribe(state: &Path) -> std::sync::Arc<Scribe> {
    crate::state::create_folder(&state.join(crate::store::FOLDER)).unwrap();
    Scribe::of_session(state, "session", |_| None).unwrap()
}

fn write(book: &Book, trace: &Trace) {
    let news = [trace.news(true).unwrap()];
    book.write("session", &news).unwrap();
    trace.was_written(&news[0]);
}

#[test]
fn output_reaches_the_disk_only_while_somebody_watches() {
    for is_watched in [false, true] {
        let state = tempfile::tempdir().unwrap();
        let watch = || Overseer::open(&Sandbox::new().state_folder(state.path())).unwrap();
        let (_watching, scribe) =
            (is_watched.then(watch), scribe(&state.path().canonicalize().unwrap()));
        let trace = scribe.begin("run", "cat key", Path::new("/"));
        trace.output(b"secret");
        trace.finish(&Err(Error::invalid("lost")));
        scribe.close();
        let overseer = watch();
        assert_eq!(overseer.book.activity("run").unwrap().unwrap().error.unwrap(), "lost");
        assert_eq!(overseer.output("run", 0).unwrap().bytes == b"secret", is_watched);
    }
}

#[test]
fn tail_is_the_true_end_of_the_output_whatever_the_pace() {
    let state = tempfile::tempdir().unwrap();
    let (_scribe, book) = (scribe(state.path()), Book::at(state.path()));
    let (trace, mut all) =
        (Trace::new(Activity::new(ActivityKind::Command, "run", "")), Vec::new());
    for size in [5, 70_000, 70_000, 3, 900_000, 1, TAIL_BYTES] {
        let seen = all.len();
        all.extend((seen..seen + size).map(|at| (at % 251) as u8));
        all[seen..].chunks(50_000).for_each(|chunk| trace.output(chunk));
        write(&book, &trace);
        for from in [0, seen, all.len() - 1, all.len()] {
            let offset = from.max(all.len().saturating_sub(TAIL_BYTES));
            let wanted = Tail { offset: offset as u64, bytes: all[offset..].into() };
            assert!(book.output("run", from as u64).unwrap() == wanted, "{size} from {from}");
        }
    }
}

#[test]
fn long_run_keeps_few_samples_and_its_peak() {
    let trace = Trace::new(Activity::default());
    for tick in 0..10_000 {
        trace.sample(Sample { elapsed_ms: tick, cpu_ms: tick, memory_bytes: (tick == 777).into() });
    }
    let samples = trace.news(true).unwrap().activity.unwrap().samples;
    assert!((60..=120).contains(&samples.len()), "{}", samples.len());
    assert_eq!(samples.last().unwrap().elapsed_ms, 9999);
    assert_eq!(samples.iter().map(|it| it.memory_bytes).sum::<u64>(), 1);
}

#[test]
fn full_book_drops_the_oldest_with_their_output() {
    let state = tempfile::tempdir().unwrap();
    let (_scribe, book) = (scribe(state.path()), Book::at(state.path()));
    for id in 0..40 {
        let trace = Trace::new(Activity::new(ActivityKind::Command, &id.to_string(), ""));
        trace.output(&[7; 50_000]);
        write(&book, &trace);
    }
    book.trim(1 << 20);
    let has = |id| (book.activity(id).unwrap().is_some(), book.output(id, 0).unwrap().bytes.len());
    assert_eq!([has("0"), has("39")], [(false, 0), (true, 50_000)]);
}
