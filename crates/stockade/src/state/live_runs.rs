//! Tells the commands that are running that their settings have changed.
//!
//! Each supervisor listens on a socket in the state folder. A connection says only "read them
//! again", so whoever makes one gains nothing by it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stockade_jail::socket::address;

use super::remembered::Repository;

const FOLDER: &str = "live";
/// Its ctime is that of the last change, for a run that was not yet listening then.
const CHANGED: &str = "changed";
/// A run that has not begun by then is suspended, and takes the change when it goes on.
const BEGINS_WITHIN: Duration = Duration::from_secs(5);
/// A large folder has to be searched for secrets.
const ENDS_WITHIN: Duration = Duration::from_secs(120);

/// One run's socket.
pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

/// Somebody who waits for a run to take a change.
pub struct Waiter(UnixStream);

/// What became of a change.
#[derive(Default)]
pub struct Told {
    /// How many runs have taken it.
    pub runs: usize,
    /// What they could not do.
    pub warnings: Vec<String>,
}

/// How the names of the sockets of a repository's runs begin.
fn prefix(repository: &Repository) -> String {
    super::short_hash(stockade_fs::as_bytes(&repository.main))[..6].into()
}

impl Listener {
    pub fn bind(state: &Path, repository: &Repository, run: &str) -> io::Result<Self> {
        let (folder, name) = (state.join(FOLDER), prefix(repository) + &run[run.len() - 8..]);
        let open = File::open(&folder).or_else(|_| {
            stockade_fs::state::private_folders(&folder).and_then(|()| File::open(&folder))
        })?;
        // Between `bind` and `listen` it would pass for a dead run's.
        open.lock_shared()?;
        let socket = UnixListener::bind(address(&folder, &open, &name))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, path: folder.join(name) })
    }

    pub fn accept(&self) -> Vec<Waiter> {
        let accepted = std::iter::from_fn(|| Some(Waiter(self.socket.accept().ok()?.0)));
        let waiters = Vec::from_iter(accepted);
        waiters.iter().for_each(|waiter| waiter.send("\n"));
        waiters
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Waiter {
    fn send(&self, text: &str) {
        let _ = stockade_jail::without_sigpipe(|| (&self.0).write_all(text.as_bytes()));
    }

    pub fn answer(self, warnings: &[String]) {
        self.send(&serde_json::to_string(warnings).unwrap_or_default());
    }
}

/// Whether settings that were read at this time may be out of date.
pub fn has_missed(state: &Path, read_at: u64) -> bool {
    stockade_fs::changed_at(&state.join(FOLDER).join(CHANGED)) >= Some(read_at)
}

/// Returns once the runs of `repository`, or else all runs, have read their settings again.
pub fn tell(state: &Path, repository: Option<&Repository>) -> io::Result<Told> {
    let (folder, prefix) = (state.join(FOLDER), repository.map(prefix).unwrap_or_default());
    stockade_fs::state::private_folders(&folder)?;
    fs::write(folder.join(CHANGED), "\n")?;
    let (open, mut streams) = (File::open(&folder)?, Vec::new());
    let clears_up = open.try_lock().is_ok();
    for name in fs::read_dir(&folder)?.flatten().filter_map(|it| it.file_name().into_string().ok())
    {
        if name == CHANGED || !name.starts_with(&prefix) {
            continue;
        }
        match UnixStream::connect(address(&folder, &open, &name)) {
            Ok(stream) => streams.push(stream),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused && clears_up => {
                let _ = fs::remove_file(folder.join(name));
            }
            Err(_) => {}
        }
    }
    drop(open);
    let (mut told, began) = (Told::default(), Instant::now());
    for stream in streams {
        match answer(stream, began) {
            Ok(warnings) => {
                told.runs += 1;
                told.warnings.extend(warnings);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => told
                .warnings
                .push("a run is suspended or busy, and takes the change when it goes on".into()),
            // It has ended.
            Err(_) => {}
        }
    }
    told.warnings.sort();
    told.warnings.dedup();
    Ok(told)
}

fn answer(mut stream: UnixStream, began: Instant) -> io::Result<Vec<String>> {
    let left = BEGINS_WITHIN.saturating_sub(began.elapsed()).max(Duration::from_millis(1));
    stream.set_read_timeout(Some(left))?;
    stream.read_exact(&mut [0])?;
    // macOS refuses this once the other end has closed, and then nothing waits.
    let _ = stream.set_read_timeout(Some(ENDS_WITHIN));
    Ok(serde_json::from_str(&io::read_to_string(stream)?)?)
}
