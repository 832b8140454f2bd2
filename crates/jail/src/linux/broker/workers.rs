//! The broker's threads.
//!
//! One thread waits for the next call. Waking another costs as much as a call, so it does that only
//! when calls are queueing, or its own may take long.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, Result};
use stockade_fs::lock;

use super::verdicts::AGAIN_ALONE;
use super::{Answer, Broker, Caller, View, opening, umask};
use crate::linux::sys;

const MAX_WORKERS: usize = 16;
/// How soon [`View::tidy`] is called.
const TIDY_AFTER: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// Between two looks at the staged files. The broker doesn't see `close`.
const SETTLE_EVERY: Duration = Duration::from_millis(1);
/// How long a write waits to be made alone. Another Stockade may be stopped while it has the lock.
const ALONE_WITHIN: Duration = Duration::from_secs(30);

/// A broker, and the threads that serve it. Dropping it waits for their last call.
pub struct Serving<L> {
    pub broker: Arc<Broker<L>>,
    /// Tells the threads to stop.
    pub stop_event: Arc<OwnedFd>,
    pub first: Option<JoinHandle<()>>,
}

impl<L> Serving<L> {
    pub fn new(broker: Broker<L>) -> Result<Self> {
        let stop_event = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        Ok(Self { broker: Arc::new(broker), stop_event, first: None })
    }

    /// Call it once the command has ended.
    pub fn stop(&mut self) {
        if let Some(first) = self.first.take() {
            let _ = rustix::io::write(&self.stop_event, &1u64.to_ne_bytes());
            let _ = first.join();
        }
    }
}

impl<L> Drop for Serving<L> {
    fn drop(&mut self) {
        self.stop();
    }
}

/// What a call can ask of the threads.
pub trait Pool: Send + Sync {
    /// Makes sure that some thread is waiting for the next call.
    fn wake_worker(self: Arc<Self>);
}

struct Workers<L> {
    broker: Arc<Broker<L>>,
    listener: Arc<OwnedFd>,
    stop_event: Arc<OwnedFd>,
    /// Held by the thread that waits for the next call. It has the last caller, and how many calls
    /// in a row that has made.
    receiving: Mutex<(u32, u32)>,
    /// How many threads have nothing to do, and whether one is wanted.
    idle: Mutex<(usize, bool)>,
    wanted: Condvar,
    count: AtomicUsize,
    threads: Mutex<Vec<JoinHandle<()>>>,
    is_over: AtomicBool,
    /// Whether a thread is looking at the staged files.
    is_settling: Mutex<bool>,
}

impl<L: 'static> Broker<L>
where
    Self: View,
{
    /// Answers until the last process is gone, or `stop_event` is set. Call it on a thread that has
    /// every signal blocked and no capabilities, which the other threads inherit.
    pub fn serve(self: Arc<Self>, listener: OwnedFd, stop_event: Arc<OwnedFd>) {
        // From Linux 6.6, the two sides can hand one core back and forth.
        let _ = sys::wake_in_turn(listener.as_raw_fd());
        let workers = Arc::new(Workers {
            broker: self,
            listener: Arc::new(listener),
            stop_event,
            receiving: Mutex::default(),
            idle: Mutex::default(),
            wanted: Condvar::new(),
            count: AtomicUsize::new(1),
            threads: Mutex::default(),
            is_over: AtomicBool::new(false),
            is_settling: Mutex::default(),
        });
        workers.clone().work();
        while let Some(thread) = { lock(&workers.threads).pop() } {
            let _ = thread.join();
        }
    }
}

impl<L: 'static> Pool for Workers<L>
where
    Broker<L>: View,
{
    fn wake_worker(self: Arc<Self>) {
        let mut idle = lock(&self.idle);
        if idle.0 > 0 {
            idle.1 = true;
            self.wanted.notify_one();
        } else if self.count.load(SeqCst) < MAX_WORKERS && self.receiving.try_lock().is_ok() {
            self.count.fetch_add(1, SeqCst);
            self.spawn(Self::work);
        }
    }
}

impl<L: 'static> Workers<L>
where
    Broker<L>: View,
{
    /// Tells whether the thread has started.
    fn spawn(self: &Arc<Self>, work: fn(Arc<Self>)) -> bool {
        let (own, thread) = (self.clone(), std::thread::Builder::new());
        let thread = thread.name("stockade-broker".into()).spawn(move || work(own));
        let mut threads = lock(&self.threads);
        threads.retain(|thread| !thread.is_finished());
        thread.map(|thread| threads.push(thread)).is_ok()
    }

    fn work(self: Arc<Self>) {
        let mut write_lock = None;
        while let Some(caller) = self.next() {
            let write_lock = write_lock.get_or_insert_with(|| {
                umask::give_thread_its_own();
                WriteLock::new(&self.broker)
            });
            let answer = self.answer(&caller, write_lock);
            let is_lending = matches!(answer, Ok(Answer::File(..))) && opening::may_change(&caller);
            let _lending = is_lending.then(|| self.broker.lending.read());
            caller.reply(answer);
        }
        self.is_over.store(true, SeqCst);
        drop(lock(&self.idle));
        self.wanted.notify_all();
    }

    fn next(self: &Arc<Self>) -> Option<Caller> {
        while !self.is_over.load(SeqCst) {
            let Ok(mut receiving) = self.receiving.try_lock() else {
                self.rest();
                continue;
            };
            let mut ready = [
                PollFd::new(&self.listener, PollFlags::IN),
                PollFd::new(&self.stop_event, PollFlags::IN),
            ];
            match poll(&mut ready, self.broker.tidy().then_some(&TIDY_AFTER)) {
                Err(Errno::INTR) | Ok(0) => continue,
                Ok(1) if ready[0].revents().contains(PollFlags::IN) => {}
                _ => return None,
            }
            let Ok(caller) = Caller::next(&self.listener, self.clone()) else { continue };
            let streak =
                if receiving.0 == caller.thread { receiving.1.saturating_add(1) } else { 0 };
            *receiving = (caller.thread, streak);
            // Calls are taken in order, so none has queued behind a thread that makes them all.
            let is_queueing =
                streak < 2 && poll(&mut ready[..1], Some(&Timespec::default())) == Ok(1);
            drop(receiving);
            if is_queueing {
                self.clone().wake_worker();
            }
            return Some(caller);
        }
        None
    }

    fn rest(&self) {
        let mut idle = lock(&self.idle);
        idle.0 += 1;
        let is_needless = |idle: &mut (usize, bool)| !idle.1 && !self.is_over.load(SeqCst);
        if let Ok(mut idle) = self.wanted.wait_while(idle, is_needless) {
            *idle = (idle.0 - 1, false);
        }
    }

    fn answer(self: &Arc<Self>, caller: &Caller, write_lock: &WriteLock) -> Result<Answer> {
        // What the command has closed is in place before its next call.
        if self.broker.init.shared.has_staged.load(SeqCst) {
            self.settle(write_lock);
        }
        if !opening::may_change(caller) {
            return self.broker.answer(caller);
        }
        let answer = match write_lock.shared(|| self.broker.answer(caller)) {
            Err(AGAIN_ALONE) => write_lock.alone(|| self.broker.answer(&caller.alone())),
            answer => answer,
        };
        let is_made = !matches!(answer, Err(_) | Ok(Answer::Staged(..) | Answer::GoOn));
        if let Some(secrets) = &self.broker.secrets {
            secrets.answered(caller.thread, is_made);
        }
        if matches!(answer, Ok(Answer::Staged(..))) {
            let mut is_settling = lock(&self.is_settling);
            self.broker.init.shared.has_staged.store(true, SeqCst);
            *is_settling = *is_settling || self.spawn(Self::keep_settling);
        }
        answer
    }

    fn settle(&self, write_lock: &WriteLock) -> bool {
        let settle = || Ok(self.broker.judge.as_ref().is_some_and(|judge| judge.settle()));
        write_lock.shared(settle).unwrap_or(true)
    }

    fn keep_settling(self: Arc<Self>) {
        let (write_lock, shared) = (WriteLock::new(&self.broker), &self.broker.init.shared);
        while !self.is_over.load(SeqCst) {
            std::thread::sleep(SETTLE_EVERY);
            if !self.settle(&write_lock) {
                // A file that is staged from here on finds this thread gone.
                let mut is_settling = lock(&self.is_settling);
                if !self.settle(&write_lock) {
                    *is_settling = false;
                    return shared.has_staged.store(false, SeqCst);
                }
            }
            shared.settled.fetch_add(1, SeqCst);
        }
    }
}

/// One thread's hold on the lock that the brokers of all runs share. `None` if there is no judge.
struct WriteLock(Option<Result<OwnedFd>>);

impl WriteLock {
    fn new<L>(broker: &Broker<L>) -> Self {
        let open = |folder| fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        Self(broker.judge.as_ref().map(|judge| open(judge.lock_folder())))
    }

    fn shared<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.holding(|folder| fs::flock(folder, FlockOperation::LockShared), work)
    }

    fn alone<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let take = |folder: &OwnedFd| loop {
            match fs::flock(folder, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) if started.elapsed() > ALONE_WITHIN => {
                    break Err(Errno::BUSY);
                }
                Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_micros(20)),
                taken => break taken,
            }
        };
        self.holding(take, work)
    }

    fn holding<T>(
        &self,
        take: impl FnOnce(&OwnedFd) -> Result<()>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(folder) = &self.0 else { return work() };
        let folder = folder.as_ref().map_err(|errno| *errno)?;
        take(folder)?;
        let result = work();
        let _ = fs::flock(folder, FlockOperation::Unlock);
        result
    }
}
