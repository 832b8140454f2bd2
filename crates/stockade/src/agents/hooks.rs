//! The way by which a confined agent's hooks ask what was refused.
//!
//! A hook leaves its input in a file, and writes that file's number to a FIFO. It gets one line back
//! on a FIFO of its own. So it needs only a shell, and can say nothing that Stockade would act on.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use stockade_fs::Folder;
use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::{Kind, Policy};

use crate::state::WorkspaceState;

/// Names the folder for the command.
const VARIABLE: &str = "STOCKADE_HOOKS";
const REQUESTS: &str = "requests";
const MAX_INPUT: u64 = 16 << 20;

pub struct HookChannel {
    path: PathBuf,
    folder: Folder,
    requests: File,
    /// The start of a line whose end has yet to come.
    pending: Vec<u8>,
}

/// Has a subfolder for each run. In the agent's own folder, a FIFO would stall a search.
pub fn kept(policy: &Policy) -> PathBuf {
    WorkspaceState::of(&policy.places).agent("hooks")
}

/// Whether an agent is running in this workspace.
pub fn is_in_use(policy: &Policy) -> bool {
    remove_abandoned(&kept(policy));
    !stockade_fs::children(&kept(policy)).is_empty()
}

pub fn show(policy: &mut Policy) {
    let place = Path::new(system::GENERATED).join("hooks");
    let rule = Rule::built_in(Effect::Kept(kept(policy)), Some(Kind::Folder), "the agent's hooks");
    policy.files.insert(&place, rule);
    policy.env.set(VARIABLE, place);
}

impl HookChannel {
    /// Call it once the back end has moved the variable to where the command finds the folder.
    pub fn open(policy: &mut Policy, run: &str) -> io::Result<Self> {
        remove_abandoned(&kept(policy));
        let shown = policy.env.get(VARIABLE).map(|it| Path::new(&it.value).join(run));
        policy.env.set(VARIABLE, shown.unwrap_or_default());
        let path = kept(policy).join(run);
        let folder = Folder::create(&path)?;
        folder.write_new("notify".as_ref(), include_bytes!("notify.sh"), 0o400)?;
        // It gets its name once it has a reader, or another run would take it for abandoned.
        let draft = OsStr::new("draft");
        folder.make_fifo(draft).inspect_err(|_| drop(std::fs::remove_dir_all(&path)))?;
        let requests = open_fifo(&folder, draft, OFlags::RDWR)?;
        folder.move_to(draft, &folder, REQUESTS.as_ref())?;
        Ok(Self { path, folder, requests, pending: Vec::new() })
    }

    /// Gives each waiting hook what `answer` makes of its input. It never waits for the command.
    pub fn serve(&mut self, mut answer: impl FnMut(&[u8]) -> String) {
        let mut buffer = [0; 256];
        let count = self.requests.read(&mut buffer).unwrap_or(0);
        self.pending.extend_from_slice(&buffer[..count]);
        let whole = self.pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let lines = Vec::from_iter(self.pending.drain(..whole));
        self.pending.truncate(buffer.len());
        for number in
            String::from_utf8_lossy(&lines).lines().filter_map(|it| it.parse::<u32>().ok())
        {
            let [input, output] = ["in", "out"].map(|end| format!("{number}.{end}"));
            let content = stockade_fs::read(&self.path.join(&input), MAX_INPUT).unwrap_or_default();
            let reply = open_fifo(&self.folder, output.as_ref(), OFlags::RDWR);
            for name in [input, output] {
                drop(self.folder.remove(name.as_ref()));
            }
            if let Ok(mut reply) = reply {
                drop(reply.write_all(format!("{}\n", answer(&content)).as_bytes()));
            }
        }
    }
}

impl AsFd for HookChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.requests.as_fd()
    }
}

impl Drop for HookChannel {
    fn drop(&mut self) {
        drop(std::fs::remove_dir_all(&self.path));
    }
}

fn open_fifo(folder: &Folder, name: &OsStr, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NOCTTY;
    let file = File::from(rustix::fs::openat(folder, name, flags, Mode::empty())?);
    match file.metadata()?.file_type().is_fifo() {
        true => Ok(file),
        false => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// A run that was killed has left a FIFO with no reader.
fn remove_abandoned(kept: &Path) {
    for path in stockade_fs::children(kept) {
        let opened =
            Folder::open(&path).and_then(|it| open_fifo(&it, REQUESTS.as_ref(), OFlags::WRONLY));
        if opened.is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::NXIO)) {
            drop(std::fs::remove_dir_all(path));
        }
    }
}
