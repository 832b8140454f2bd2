//! The process that carries `stockade serve`'s stdio.

use std::io::{Read, Write};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[cfg(unix)]
use stockade_jail::without_sigpipe;

use crate::rpc::protocol::keepalive::HEARTBEAT;
use crate::threads::interrupt::spawn;
use crate::threads::lock;
use crate::{Error, ErrorCode, printable};

const KEPT_STDERR_BYTES: usize = 4096;
/// A transport's own children can hold its stderr open.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
const EXIT_POLL: Duration = Duration::from_millis(2);
/// What a shell exits with when it finds no such program.
const NOT_FOUND: i32 = 127;

/// Lines go out from a thread of its own, so that sending never blocks.
pub struct Transport {
    pub name: String,
    child: Mutex<Child>,
    /// `None` ends its input.
    lines: Sender<Option<Vec<u8>>>,
    stderr_bytes: Arc<Mutex<Vec<u8>>>,
    /// Disconnects at the end of its stderr.
    stderr_closed: Mutex<Receiver<()>>,
}

impl Transport {
    /// It is sent a heartbeat whenever nothing else has gone out for `interval`.
    pub fn start(command: &mut Command, interval: Duration) -> Result<(Self, ChildStdout), Error> {
        let name = printable(&command.get_program().to_string_lossy());
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let failed = |cause| Error::new(ErrorCode::Closed, format!("cannot start {name}: {cause}"));
        let mut child = command.spawn().map_err(failed)?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let ((lines, outgoing), (stderr_open, stderr_closed)) = (mpsc::channel(), mpsc::channel());
        let (child, stderr_bytes, stderr_closed) =
            (child.into(), Arc::default(), stderr_closed.into());
        let transport = Self { name, child, lines, stderr_bytes, stderr_closed };
        let stderr_bytes = transport.stderr_bytes.clone();
        spawn(move || write(stdin, &outgoing, interval))
            .and_then(|()| spawn(move || keep_end(stderr, &stderr_bytes, stderr_open)))
            .inspect_err(|_| drop(transport.stop(Duration::ZERO)))?;
        Ok((transport, stdout))
    }

    pub fn send(&self, line: Vec<u8>) {
        // A transport that has gone is noticed where its output ends.
        let _ = self.lines.send(Some(line));
    }

    pub fn has_exited(&self) -> bool {
        !matches!(lock(&self.child).try_wait(), Ok(None))
    }

    /// Ends its input, kills it unless it exits in time, and says how it ended.
    pub fn stop(&self, timeout: Duration) -> String {
        let _ = self.lines.send(None);
        let start = Instant::now();
        while !self.has_exited() && start.elapsed() < timeout {
            std::thread::sleep(EXIT_POLL);
        }
        let mut child = lock(&self.child);
        let _ = child.kill();
        let status = child.wait().ok();
        drop(child);
        let _ = lock(&self.stderr_closed).recv_timeout(STDERR_TIMEOUT);
        let how = match status.map(|status| (status, status.code())) {
            Some((_, Some(code))) => format!("exited with status {code}"),
            Some((status, None)) => format!("was killed by {status}"),
            None => "has ended".into(),
        };
        let advice = match status.and_then(|status| status.code()) {
            Some(NOT_FOUND) => "; install stockade there, or give its full path",
            _ => "",
        };
        format!("{} {how}{}{advice}", self.name, self.stderr_tail())
    }

    /// The end of its stderr on one line, after a colon. Empty if there was none.
    pub fn stderr_tail(&self) -> String {
        let stderr_bytes = String::from_utf8_lossy(&lock(&self.stderr_bytes)).into_owned();
        match printable(&stderr_bytes.split_whitespace().collect::<Vec<_>>().join(" ")) {
            words if words.is_empty() => words,
            words => format!(": {words}"),
        }
    }
}

fn write(mut stdin: ChildStdin, lines: &Receiver<Option<Vec<u8>>>, interval: Duration) {
    loop {
        let line = match lines.recv_timeout(interval) {
            Ok(Some(line)) => line,
            Err(RecvTimeoutError::Timeout) => HEARTBEAT.into(),
            _ => return,
        };
        if without_sigpipe(|| stdin.write_all(&line)).is_err() {
            return;
        }
    }
}

#[cfg(not(unix))]
fn without_sigpipe<T>(write: impl FnOnce() -> T) -> T {
    write()
}

fn keep_end(mut stderr: ChildStderr, stderr_bytes: &Mutex<Vec<u8>>, _stderr_open: Sender<()>) {
    let mut chunk = [0; KEPT_STDERR_BYTES];
    loop {
        match stderr.read(&mut chunk) {
            Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
            Ok(count) => {
                let mut stderr_bytes = lock(stderr_bytes);
                stderr_bytes.extend(&chunk[..count]);
                let excess = stderr_bytes.len().saturating_sub(KEPT_STDERR_BYTES);
                stderr_bytes.drain(..excess);
            }
        }
    }
}
