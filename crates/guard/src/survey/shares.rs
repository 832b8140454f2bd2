//! Spreads a pass over many folders across the cores.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

/// So many folders pay for one more thread.
const WORTH_A_THREAD: usize = 500;
const MOST_THREADS: usize = 8;

/// Threads take this many at a time, so that none waits long for one that started late.
const SHARE: usize = 64;

/// What `work` gives for all of `items`, in their order.
pub(super) fn shared_out<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&[T]) -> Vec<R> + Sync,
) -> Vec<R> {
    let wanted = (items.len() / WORTH_A_THREAD).min(MOST_THREADS);
    if wanted < 2 {
        return work(items);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(wanted);
    let next = AtomicUsize::new(0);
    let take_shares = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let done = numbers.map_while(|at| Some((at, work(items.chunks(SHARE).nth(at)?))));
        done.collect::<Vec<_>>()
    };
    let leave = way_off_this_core();
    let help = || {
        leave();
        take_shares()
    };
    let mut done = thread::scope(|scope| {
        // Where a thread can't be started, the others do its shares.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, help).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        thread::yield_now();
        let mut done = take_shares();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|&(at, _)| at);
    done.into_iter().flat_map(|(_, results)| results).collect()
}

/// A new thread is often queued behind the one that made it, and a pass is over before the load would
/// be balanced. What this gives moves the thread that calls it to the other cores.
#[cfg(target_os = "linux")]
fn way_off_this_core() -> impl Fn() + Sync {
    use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
    let others = sched_getaffinity(None).map(|mut cores| {
        cores.unset(sched_getcpu().min(rustix::thread::CpuSet::MAX_CPU - 1));
        cores
    });
    move || _ = others.and_then(|others| sched_setaffinity(None, &others))
}

#[cfg(not(target_os = "linux"))]
fn way_off_this_core() -> impl Fn() + Sync {
    || {}
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_item_is_worked_on_once_and_the_order_is_kept() {
        for count in [0, 1, 999, 1000, 5001] {
            let items = Vec::from_iter(0..count);
            assert_eq!(super::shared_out(&items, <[u32]>::to_vec), items);
        }
    }
}
