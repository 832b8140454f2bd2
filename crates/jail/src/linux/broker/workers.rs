//! The broker's threads.
//!
//! One thread waits for the next call, and a second once calls are many. A thread that gives the
//! command a file sleeps until that has taken it, and with no other listening each `open` would
//! wait for two wake-ups of an idle core. Waking a third costs as much as a call, so that is done
//! only when calls are queueing, or one may take long.

use std::cell::Cell;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, OnceLock, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::{Errno, Result};
use stockade_fs::lock;

use super::current::Current;
use super::verdicts::AGAIN_ALONE;
use super::write_lock::WriteLock;
use super::{Answer, Broker, Caller, View, opening, umask};
use crate::linux::signals::with_all_blocked;
use crate::linux::sys;

const MAX_WORKERS: isize = 16;
/// Each call wakes them all.
const MAX_LISTENERS: usize = 2;
/// A command that makes fewer calls is served by one thread.
const MANY_CALLS: u64 = 64;
/// So many more threads can wait for a person's answer.
const MAX_WAITING: isize = 256;
/// A call can name two paths, each of which may need a folder and then a file.
const MAX_GRANTS: usize = 4;
/// How soon [`View::tidy`] is called.
const TIDY_AFTER: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// Between two looks at the staged files. The broker doesn't see `close`.
const SETTLE_EVERY: Duration = Duration::from_millis(1);

thread_local! {
    /// Whether this thread was started by [`Serving::replace_threads`], or by one that was.
    static IS_SUCCESSOR: Cell<bool> = const { Cell::new(false) };
}

/// A broker, and the threads that serve it. Dropping it waits for their last call.
pub struct Serving<L> {
    pub service: Arc<Service<L>>,
    pub first: Option<JoinHandle<()>>,
}

/// What the threads and the supervisor share.
pub struct Service<L> {
    pub broker: Current<L>,
    /// Tells the threads to stop.
    stop_event: OwnedFd,
    /// Counts the calls that replaced threads have handed over.
    handover_event: OwnedFd,
    workers: OnceLock<Weak<Workers<L>>>,
}

impl<L> Serving<L> {
    pub fn new(broker: Broker<L>) -> Result<Self> {
        let (broker, stop_event) = (Current::new(broker), eventfd(0, EventfdFlags::CLOEXEC)?);
        let handover_event =
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::SEMAPHORE | EventfdFlags::NONBLOCK)?;
        let service =
            Arc::new(Service { broker, stop_event, handover_event, workers: OnceLock::new() });
        Ok(Self { service, first: None })
    }

    pub fn broker(&self) -> Arc<Broker<L>> {
        self.service.broker.get()
    }

    /// Call it once the command has ended.
    pub fn stop(&mut self) {
        if let Some(first) = self.first.take() {
            let _ = rustix::io::write(&self.service.stop_event, &1u64.to_ne_bytes());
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
    /// Allows so many more threads.
    fn resize(&self, by: isize);
}

/// What a thread that listens wakes for.
enum Event {
    Call,
    Handover,
    Nothing,
    Over,
}

#[derive(Default)]
struct Received {
    calls: u64,
    last_caller: u32,
    /// How many calls in a row that has made.
    streak: u32,
}

struct Workers<L> {
    service: Arc<Service<L>>,
    listener: Arc<OwnedFd>,
    /// How many threads wait for the next call.
    listeners: AtomicUsize,
    /// Held by the one that takes it.
    received: Mutex<Received>,
    cores: OnceLock<isize>,
    /// How many threads have nothing to do, and whether one is wanted.
    idle: Mutex<(usize, bool)>,
    wanted: Condvar,
    count: AtomicIsize,
    waiting: AtomicIsize,
    /// Whether only successors may take a call.
    has_successors: AtomicBool,
    handed_over: Mutex<Vec<Caller>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    is_over: AtomicBool,
    /// Whether a thread is looking at the staged files.
    is_settling: Mutex<bool>,
}

impl<L: Send + Sync + 'static> Serving<L>
where
    Broker<L>: View,
{
    /// Has threads that descend from this one take over, since Landlock can't be widened for the
    /// present ones. They give up their capabilities.
    pub fn replace_threads(&self) -> Result<()> {
        let workers = self.service.workers.get().and_then(Weak::upgrade).ok_or(Errno::SRCH)?;
        if workers.has_successors.load(SeqCst) {
            return Ok(());
        }
        let (own, (tell, told)) = (workers.clone(), std::sync::mpsc::channel());
        let work = move || {
            let dropped = sys::drop_capabilities().map(drop);
            IS_SUCCESSOR.set(true);
            own.has_successors.store(dropped.is_ok(), SeqCst);
            let _ = tell.send(dropped);
            if dropped.is_ok() {
                own.count.fetch_add(1, SeqCst);
                own.hand_over(None);
                // The replaced ones must see that before this one takes it.
                while own.listeners.load(SeqCst) > 0 {
                    std::thread::sleep(Duration::from_micros(50));
                }
                own.work();
            }
        };
        let thread = std::thread::Builder::new().name("stockade-broker".into());
        let mut threads = lock(&workers.threads);
        threads.push(with_all_blocked(|_| thread.spawn(work)).or(Err(Errno::AGAIN))?);
        told.recv().or(Err(Errno::SRCH))?
    }
}

impl<L: Send + Sync + 'static> Service<L>
where
    Broker<L>: View,
{
    /// Answers until the last process is gone, or it is told to stop. Call it on a thread that has
    /// every signal blocked and no capabilities, which the other threads inherit.
    pub fn serve(self: Arc<Self>, listener: OwnedFd) {
        // From Linux 6.6, the two sides can hand one core back and forth.
        let _ = sys::wake_in_turn(listener.as_raw_fd());
        let workers = Arc::new(Workers {
            service: self,
            listener: Arc::new(listener),
            listeners: AtomicUsize::new(0),
            received: Mutex::default(),
            cores: OnceLock::new(),
            idle: Mutex::default(),
            wanted: Condvar::new(),
            count: AtomicIsize::new(1),
            waiting: AtomicIsize::new(0),
            has_successors: AtomicBool::new(false),
            handed_over: Mutex::default(),
            threads: Mutex::default(),
            is_over: AtomicBool::new(false),
            is_settling: Mutex::default(),
        });
        workers.service.workers.get_or_init(|| Arc::downgrade(&workers));
        workers.clone().work();
        while let Some(thread) = { lock(&workers.threads).pop() } {
            let _ = thread.join();
        }
        // Each refers to the pool.
        lock(&workers.handed_over).clear();
    }
}

impl<L: Send + Sync + 'static> Pool for Workers<L>
where
    Broker<L>: View,
{
    fn wake_worker(self: Arc<Self>) {
        if self.listeners.load(SeqCst) == 0 {
            self.add_listener(MAX_WORKERS + self.waiting.load(SeqCst).min(MAX_WAITING));
        }
    }

    fn resize(&self, by: isize) {
        self.waiting.fetch_add(by, SeqCst);
    }
}

impl<L: Send + Sync + 'static> Workers<L>
where
    Broker<L>: View,
{
    /// Wakes an idle thread, or starts one unless there are `most`.
    fn add_listener(self: &Arc<Self>, most: isize) {
        let mut idle = lock(&self.idle);
        if idle.0 > 0 {
            idle.1 = true;
            self.wanted.notify_one();
        } else if self.count.load(SeqCst) < most {
            self.count.fetch_add(1, SeqCst);
            self.spawn(Self::work);
        }
    }

    /// Tells whether the thread has started.
    fn spawn(self: &Arc<Self>, work: fn(Arc<Self>)) -> bool {
        let (own, thread) = (self.clone(), std::thread::Builder::new());
        let is_successor = IS_SUCCESSOR.get();
        let thread = thread.name("stockade-broker".into()).spawn(move || {
            IS_SUCCESSOR.set(is_successor);
            work(own);
        });
        let mut threads = lock(&self.threads);
        threads.retain(|thread| !thread.is_finished());
        thread.map(|thread| threads.push(thread)).is_ok()
    }

    fn is_replaced(&self) -> bool {
        self.has_successors.load(SeqCst) && !IS_SUCCESSOR.get()
    }

    /// Wakes the thread that waits for the next call. A replaced one then ends.
    fn hand_over(&self, caller: Option<Caller>) {
        lock(&self.handed_over).extend(caller);
        let _ = rustix::io::write(&self.service.handover_event, &1u64.to_ne_bytes());
    }

    fn work(self: Arc<Self>) {
        let mut write_lock = None;
        while let Some(caller) = self.next() {
            let write_lock = write_lock.get_or_insert_with(|| {
                umask::give_thread_its_own();
                WriteLock::default()
            });
            self.serve(caller, write_lock);
        }
        if self.is_replaced() {
            self.count.fetch_sub(1, SeqCst);
            lock(&self.idle).1 = true;
        } else {
            self.is_over.store(true, SeqCst);
            drop(lock(&self.idle));
        }
        self.wanted.notify_all();
    }

    /// Answers one call, and again each time that a refusal of it leads to a grant.
    fn serve(self: &Arc<Self>, caller: Caller, write_lock: &WriteLock) {
        for grants in 0.. {
            let broker = self.service.broker.get();
            if self.is_replaced() {
                return self.hand_over(Some(caller));
            }
            let answer = self.answer(&broker, &caller, write_lock);
            let suspects = broker.suspects(&caller, &answer);
            if suspects.is_empty() || grants == MAX_GRANTS {
                let is_lending = matches!(answer, Ok(Answer::File(..)));
                let lending = is_lending.then(|| broker.lending.read());
                let Some(file) = caller.offer(answer) else { return };
                drop(lending);
                let _ = write_lock.shared(&broker, || broker.take_back(&caller, file));
                return caller.reply(Err(Errno::MFILE));
            }
            // A change of policy waits until nobody has the broker.
            let (refusals, answered_by) = (broker.refusals.clone(), Arc::downgrade(&broker));
            drop(broker);
            match refusals.settle(&caller, &suspects) {
                Ok(true) => {}
                // The policy that refused it has been replaced meanwhile.
                Ok(false) if answered_by.as_ptr() != Arc::as_ptr(&self.service.broker.get()) => {}
                settled => return caller.reply(settled.and(answer)),
            }
        }
    }

    fn next(self: &Arc<Self>) -> Option<Caller> {
        while !self.is_over.load(SeqCst) && !self.is_replaced() {
            let join = |count| (count < MAX_LISTENERS).then_some(count + 1);
            if self.listeners.fetch_update(SeqCst, SeqCst, join).is_err() {
                self.rest();
                continue;
            }
            let event = self.listen();
            let is_last = self.listeners.fetch_sub(1, SeqCst) == 1;
            let caller = match event {
                _ if self.is_replaced() => return None,
                Event::Over => return None,
                Event::Nothing => None,
                Event::Handover => rustix::io::read(&self.service.handover_event, &mut [0; 8])
                    .ok()
                    .and_then(|_| lock(&self.handed_over).pop()),
                Event::Call => self.receive(is_last),
            };
            if caller.is_some() {
                return caller;
            }
        }
        None
    }

    fn listen(&self) -> Event {
        let mut ready = [
            PollFd::new(&self.listener, PollFlags::IN),
            PollFd::new(&self.service.stop_event, PollFlags::IN),
            PollFd::new(&self.service.handover_event, PollFlags::IN),
        ];
        let is_untidy = self.service.broker.get().tidy();
        match poll(&mut ready, is_untidy.then_some(&TIDY_AFTER)) {
            Err(Errno::INTR) | Ok(0) => Event::Nothing,
            Ok(_) if !ready[2].revents().is_empty() => Event::Handover,
            Ok(1) if ready[0].revents().contains(PollFlags::IN) => Event::Call,
            _ => Event::Over,
        }
    }

    fn has_call(&self) -> bool {
        let mut ready = [PollFd::new(&self.listener, PollFlags::IN)];
        poll(&mut ready, Some(&Timespec::default())).is_ok()
            && ready[0].revents().contains(PollFlags::IN)
    }

    /// Takes a call, unless another thread has. `is_last` if no other is listening.
    fn receive(self: &Arc<Self>, is_last: bool) -> Option<Caller> {
        let mut received = lock(&self.received);
        // With no call to take, the kernel would keep this thread past the command's end.
        let caller = self.has_call().then(|| Caller::next(&self.listener, self.clone()))?.ok()?;
        let is_same = received.last_caller == caller.thread;
        let streak = if is_same { received.streak.saturating_add(1) } else { 0 };
        *received = Received { calls: received.calls + 1, last_caller: caller.thread, streak };
        let are_many = received.calls == MANY_CALLS;
        drop(received);
        if are_many {
            // Woken when the command has taken a file, this thread must not push it off its core.
            let _ = sys::set_scheduler(libc::SCHED_BATCH, &0);
            self.add_listener(MAX_WORKERS);
        }
        // Calls are taken in order, so none has queued behind a thread that makes them all.
        if is_last && streak < 2 && self.has_spare_core() && self.has_call() {
            self.clone().wake_worker();
        }
        Some(caller)
    }

    fn has_spare_core(&self) -> bool {
        let cores = || std::thread::available_parallelism().map_or(1, |it| it.get() as isize);
        let (all, idle) = (self.count.load(SeqCst), lock(&self.idle).0 as isize);
        let busy = all - idle - self.waiting.load(SeqCst);
        busy < 2 || busy < *self.cores.get_or_init(cores)
    }

    fn rest(&self) {
        let mut idle = lock(&self.idle);
        idle.0 += 1;
        let is_needless = |idle: &mut (usize, bool)| !idle.1 && !self.is_over.load(SeqCst);
        if let Ok(mut idle) = self.wanted.wait_while(idle, is_needless) {
            *idle = (idle.0 - 1, false);
        }
    }

    fn answer(
        self: &Arc<Self>,
        broker: &Broker<L>,
        caller: &Caller,
        write_lock: &WriteLock,
    ) -> Result<Answer> {
        // What the command has closed is in place before its next call.
        if broker.init.shared.has_staged.load(SeqCst) {
            settle(broker, write_lock);
        }
        if broker.tap_stderr(caller) || broker.await_unlocking(caller) {
            return Ok(Answer::GoOn);
        }
        if let Some(answer) = broker.meter_allocation(caller) {
            return answer;
        }
        if !opening::may_change(caller) {
            return broker.answer(caller);
        }
        let answer = match write_lock.shared(broker, || broker.answer(caller)) {
            Err(AGAIN_ALONE) => write_lock.alone(broker, || broker.answer(&caller.alone())),
            answer => answer,
        };
        broker.meter_opened(&answer);
        let is_made = !matches!(answer, Err(_) | Ok(Answer::Staged(..) | Answer::GoOn));
        if let Some(secrets) = &broker.secrets {
            secrets.answered(caller.thread, is_made);
        }
        if matches!(answer, Ok(Answer::Staged(..))) {
            let mut is_settling = lock(&self.is_settling);
            broker.init.shared.has_staged.store(true, SeqCst);
            *is_settling = *is_settling || self.spawn(Self::keep_settling);
        }
        answer
    }

    fn keep_settling(self: Arc<Self>) {
        let (write_lock, shared) =
            (WriteLock::default(), self.service.broker.get_even_if_paused().init.shared.clone());
        while !self.is_over.load(SeqCst) {
            std::thread::sleep(SETTLE_EVERY);
            let broker = self.service.broker.get_even_if_paused();
            if !settle(&broker, &write_lock) {
                // A file that is staged from here on finds this thread gone.
                let mut is_settling = lock(&self.is_settling);
                if !settle(&broker, &write_lock) {
                    *is_settling = false;
                    return shared.has_staged.store(false, SeqCst);
                }
            }
            shared.settled.fetch_add(1, SeqCst);
        }
    }
}

/// Tells whether any staged file is still open.
fn settle<L>(broker: &Broker<L>, write_lock: &WriteLock) -> bool {
    let settle = || Ok(broker.judge.as_ref().is_some_and(|judge| judge.settle()));
    write_lock.shared(broker, settle).unwrap_or(true)
}
