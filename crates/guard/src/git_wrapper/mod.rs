//! Lets git change safe settings where no private copy can be shown in a config file's place.
//!
//! The real file stays read-only. `git.sh` comes first on the command's `PATH`, has git write to a
//! copy, and sends that over a socket. Nothing that it sends is trusted: each change is judged as
//! those in a private copy are.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use stockade_fs::state::private_folders;
use stockade_fs::{Folder, as_path, lock};
use stockade_jail::{socket, with_signals_blocked};

use crate::git::config::{Config, LIMIT};
use crate::writes::{Copies, JudgeState, WriteJudge, merge_back, refuse_dropped};

const SCRIPT: &[u8] = include_bytes!("git.sh");
/// A client that stalls for this long is dropped, so that the next is served.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a command needs to use the wrapper.
#[derive(Clone, Debug)]
pub struct GitWrapper {
    /// The folder to put first on its `PATH`.
    pub programs: PathBuf,
    /// The socket to name in [`Self::SOCKET_VARIABLE`].
    pub socket: PathBuf,
}

impl GitWrapper {
    /// Tells the wrapper where to send changes.
    pub const SOCKET_VARIABLE: &str = "STOCKADE_GIT_SOCKET";
}

/// One run's socket, which goes when this is dropped.
pub(crate) struct Server {
    pub wrapper: GitWrapper,
    /// The folder that `address` starts at.
    _sockets: File,
    address: PathBuf,
    /// Until it is served.
    listener: Option<UnixListener>,
}

impl Server {
    pub fn bind(state: &Path, run: &str) -> io::Result<Self> {
        let (programs, sockets) = (state.join("git/bin"), state.join("git/runs"));
        [&programs, &sockets].into_iter().try_for_each(|folder| private_folders(folder))?;
        if !fs::read(programs.join("git")).is_ok_and(|installed| installed == SCRIPT) {
            let folder = Folder::open(&programs)?;
            folder.replace("git".as_ref(), |new| folder.write_new(new, SCRIPT, 0o700))?;
        }
        // Nobody may come upon a new socket before it listens.
        let open = File::open(&sockets)?;
        open.lock()?;
        for (name, _) in stockade_fs::list(&sockets)? {
            let other = socket::address(&sockets, &open, &name.to_string_lossy());
            if UnixStream::connect(&other)
                .is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
            {
                let _ = fs::remove_file(other);
            }
        }
        // An address is short, and the end of an id is its random part.
        let name = &run[run.len().saturating_sub(12)..];
        let address = socket::address(&sockets, &open, name);
        let listener = Some(UnixListener::bind(&address)?);
        open.unlock()?;
        let wrapper = GitWrapper { programs, socket: sockets.join(name) };
        Ok(Self { wrapper, _sockets: open, address, listener })
    }

    /// Answers for the files in `copies` on a thread of its own, while `judge` lives.
    pub fn serve(&mut self, judge: &Arc<WriteJudge>, copies: Copies) -> io::Result<()> {
        let Some(listener) = self.listener.take() else { return Ok(()) };
        let (judge, socket) = (Arc::downgrade(judge), self.wrapper.socket.clone());
        let serve = move || {
            while let Ok((client, _)) = listener.accept()
                && socket.exists()
            {
                // The wrapper tells its user of a missing answer.
                let _ = answer(&client, &judge, &copies);
            }
        };
        let thread = std::thread::Builder::new().name("stockade-git".into());
        with_signals_blocked(|| thread.spawn(serve)).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The thread wakes at this connection, and ends since the socket has gone from its path.
        let renamed = self.address.with_extension("x");
        let _ = fs::rename(&self.address, &renamed).and_then(|()| UnixStream::connect(&renamed));
        let _ = fs::remove_file(renamed);
    }
}

/// A request is git's own header, a git folder, and either nothing or the copy before and after.
/// NUL bytes separate them.
fn answer(client: &UnixStream, judge: &Weak<WriteJudge>, copies: &Copies) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let mut request = Vec::new();
    client.take(3 * LIMIT).read_to_end(&mut request)?;
    let parts = Vec::from_iter(request.splitn(5, |&byte| byte == 0));
    let (Some(judge), [_, folder, contents @ ..]) = (judge.upgrade(), &parts[..]) else {
        return Ok(());
    };
    let mut state = lock(&judge.state);
    let config = copies.config_in(as_path(folder));
    let reply = match (config.filter(|path| state.protected.area.contains(path)), contents) {
        (Some(path), [[]]) => Config::read(&path).map(|config| config.shown()).unwrap_or_default(),
        (Some(path), [before, after]) => merge(&mut state, &path, before, after).into(),
        _ => Vec::new(),
    };
    drop(state);
    stockade_jail::without_sigpipe(|| (&*client).write_all(&reply))
}

fn merge(state: &mut JudgeState, path: &Path, before: &[u8], after: &[u8]) -> String {
    let merged = match merge_back(path, before, after, &state.protected, &mut state.log) {
        Ok(merged) => merged,
        Err(error) => return error.to_string(),
    };
    let reply = match merged.as_ref().map(|it| &it.dropped[..]) {
        None => "it would not be valid".into(),
        Some([]) => "kept".into(),
        Some(keys) => keys.iter().fold("dropped".into(), |reply, key| format!("{reply} {key}")),
    };
    refuse_dropped(path, merged, &mut state.log);
    reply
}
