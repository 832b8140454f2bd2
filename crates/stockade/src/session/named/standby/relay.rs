//! The standby's second thread. It inspects a caller while the first reads the request, and while
//! the command runs it hears that caller and turns others away.

use std::io::Read;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, Weak, mpsc};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;
use stockade_fs::lock;
use stockade_jail::{Signals, ids, inherited_from};

use super::messages::{RESUMED, Reply};
use crate::Error;

struct Call {
    stream: Arc<UnixStream>,
    is_running: Arc<Mutex<bool>>,
    resumed: mpsc::Sender<()>,
}

enum Task {
    Inspect(Pid, mpsc::Sender<Option<String>>),
    Relay(Call),
}

pub struct Relay(mpsc::Sender<Task>);

/// Until it is dropped, the caller's signals are the command's, and its death is this process's.
pub struct Relaying(Arc<Mutex<bool>>, Arc<UnixStream>);

impl Relay {
    /// `listener` must not block.
    pub fn start(listener: Weak<UnixListener>) -> Result<Self, Error> {
        let (sender, tasks) = mpsc::channel();
        let work = move || {
            for task in tasks {
                match task {
                    Task::Inspect(process, answer) => drop(answer.send(inherited_from(process))),
                    Task::Relay(call) => relay(&call, &listener),
                }
            }
        };
        stockade_jail::with_signals_blocked(|| crate::threads::interrupt::spawn(work))?;
        Ok(Self(sender))
    }

    /// Will give what a command would inherit from the process at the other end.
    pub fn inspect(&self, stream: &UnixStream) -> mpsc::Receiver<Option<String>> {
        let (answer, receiver) = mpsc::channel();
        if let Some((_, process)) = ids::peer(stream.as_fd()) {
            let _ = self.0.send(Task::Inspect(process, answer));
        }
        receiver
    }

    pub fn begin(&self, stream: &Arc<UnixStream>) -> Relaying {
        let ((resumed, resumptions), caller) = (mpsc::channel(), stream.clone());
        Signals::stop_instead(Some(Box::new(move |signal| {
            drop(Reply::Stop(signal as u8).send(&caller).map(|()| resumptions.recv()));
        })));
        let is_running = Arc::new(Mutex::new(true));
        let _ = self.0.send(Task::Relay(Call {
            stream: stream.clone(),
            is_running: is_running.clone(),
            resumed,
        }));
        Relaying(is_running, stream.clone())
    }
}

impl Drop for Relaying {
    fn drop(&mut self) {
        *lock(&self.0) = false;
        Signals::stop_instead(None);
        // The thread wakes, even if the caller has been stopped.
        let _ = self.1.shutdown(Shutdown::Read);
    }
}

fn relay(Call { stream, is_running, resumed }: &Call, listener: &Weak<UnixListener>) {
    let Some(listener) = listener.upgrade() else { return };
    loop {
        let mut fds = [PollFd::new(stream, PollFlags::IN), PollFd::new(&listener, PollFlags::IN)];
        let _ = poll(&mut fds, None);
        let is_running = lock(is_running);
        if !*is_running {
            return;
        }
        if !fds[1].revents().is_empty() {
            drop(listener.accept());
        }
        if fds[0].revents().is_empty() {
            continue;
        }
        let mut byte = [0];
        match ((&**stream).read_exact(&mut byte), byte[0]) {
            // It is as if the caller had been the supervisor: the command dies, and its record is
            // finished by the next process.
            (Err(_), _) => std::process::exit(1),
            (_, RESUMED) => drop(resumed.send(())),
            (_, signal) if Signals::deliver(signal.into()) => {}
            (_, signal) => drop(Reply::Raise(signal & !Signals::FOR_GROUP as u8).send(stream)),
        }
    }
}
