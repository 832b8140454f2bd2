//! The worker pool, which spreads a pass over many files across the cores.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use crate::lock;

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
    let mut done = in_threads(threads, take_chunks);
    done.sort_unstable_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// What `work` gives for each of `items`, and for those that it adds, in any order. It stops at the
/// first error.
pub fn work_off<T: Send, R: Send, E: Send>(
    items: Vec<T>,
    work: impl Fn(T, &mut Vec<T>) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let queue = Mutex::new(Queue { items, busy: 0, has_failed: false });
    let changed = Condvar::new();
    let next = || {
        let is_idle = |it: &mut Queue<T>| it.items.is_empty() && it.busy > 0 && !it.has_failed;
        let mut queue =
            changed.wait_while(lock(&queue), is_idle).unwrap_or_else(PoisonError::into_inner);
        let item = queue.items.pop().filter(|_| !queue.has_failed)?;
        queue.busy += 1;
        let mut added = Vec::new();
        drop(queue);
        let result = work(item, &mut added);
        Some((result, added))
    };
    let finish = |(result, mut added): (Result<R, E>, Vec<T>)| {
        let queue = &mut *lock(&queue);
        (queue.busy, queue.has_failed) = (queue.busy - 1, queue.has_failed || result.is_err());
        if added.len() > 1 || queue.busy == 0 || queue.has_failed {
            changed.notify_all();
        }
        queue.items.append(&mut added);
        result
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    in_threads(threads, || std::iter::from_fn(next).map(finish).collect()).into_iter().collect()
}

struct Queue<T> {
    items: Vec<T>,
    /// How many are being worked on, and may lead to more.
    busy: usize,
    has_failed: bool,
}

/// All that `share` gives in so many threads, of which the caller's is one.
fn in_threads<R: Send>(threads: usize, share: impl Fn() -> Vec<R> + Sync) -> Vec<R> {
    let move_away = avoid_this_core();
    let worker = || {
        move_away();
        share()
    };
    thread::scope(|scope| {
        // Where a thread can't be started, the others do its share.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        thread::yield_now();
        let mut done = share();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    })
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
