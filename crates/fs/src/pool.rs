//! The worker pool, which spreads a pass over many files across the cores.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

/// So many items pay for one more thread.
const WORTH_A_THREAD: usize = 500;
const MAX_THREADS: usize = 8;

/// Threads take this many at a time, so that none waits long for one that started late.
const CHUNK: usize = 64;

/// What `work` gives for each chunk of `items`, in their order. The calling thread works too.
pub fn map_chunks<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    let wanted = (items.len() / WORTH_A_THREAD).min(MAX_THREADS);
    if wanted < 2 {
        return vec![work(items)];
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(wanted);
    let next = AtomicUsize::new(0);
    let take_chunks = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let done = numbers.map_while(|at| Some((at, work(items.chunks(CHUNK).nth(at)?))));
        done.collect::<Vec<_>>()
    };
    let move_away = avoid_this_core();
    let worker = || {
        move_away();
        take_chunks()
    };
    let mut done = thread::scope(|scope| {
        // Where a thread can't be started, the others do its chunks.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        thread::yield_now();
        let mut done = take_chunks();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// A new thread is often queued behind the one that made it, and a pass is over before the load would
/// be balanced. What this gives moves the thread that calls it to the other cores.
#[cfg(target_os = "linux")]
fn avoid_this_core() -> impl Fn() + Sync {
    use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
    let others = sched_getaffinity(None).map(|mut cores| {
        cores.unset(sched_getcpu().min(rustix::thread::CpuSet::MAX_CPU - 1));
        cores
    });
    move || _ = others.and_then(|others| sched_setaffinity(None, &others))
}

#[cfg(not(target_os = "linux"))]
fn avoid_this_core() -> impl Fn() + Sync {
    || {}
}
