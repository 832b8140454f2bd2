//! The sandbox's own `/dev` and `/proc`.

use std::path::Path;

use libc::{MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID};
use stockade_policy::Kind;
use stockade_policy::files::system;

use super::{
    Compiler, DEVICE, FILES, Options, Processes, READ_ONLY, ROOT, Step, WRITABLE, mask, under,
};
use crate::Error;
use crate::linux::sys::c_string;

const LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

const PTS: Options = &[(c"ptmxmode", Some(c"666")), (c"mode", Some(c"620"))];

/// Lists only what the reader could trace, which leaves out init and the host's command line.
const PROC: Options = &[(c"hidepid", Some(c"ptraceable"))];

/// As with the other names that start so, init waits for the command to have mounted it.
const SHARED_PROC: &std::ffi::CStr = c"layers-proc";

/// These tell root of the host's processes, keys and memory, with no capability needed.
pub const REVEALING: &[&str] = &[
    "/proc/keys",
    "/proc/timer_list",
    "/proc/sched_debug",
    "/proc/kpageflags",
    "/proc/vmallocinfo",
];

impl Compiler<'_> {
    pub(super) fn devices(&mut self) -> Result<(), Error> {
        let is_root_the_hosts = self.files.shows_host(Path::new("/"));
        for path in ["/dev", "/proc"].map(Path::new) {
            self.folder(path, 0o755)?;
            if is_root_the_hosts {
                self.show(under(FILES, path)?, path, Kind::Folder, READ_ONLY)?;
            }
        }
        for device in system::DEVICES.iter().map(Path::new) {
            self.show(c_string(device)?, device, Kind::File, DEVICE)?;
        }
        for (link, target) in LINKS {
            self.link(Path::new(link), Path::new(target))?;
        }
        let pts = Path::new("/dev/pts");
        self.folder(pts, 0o755)?;
        let attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;
        self.mounts.push(Step::Mount {
            kind: c"devpts",
            options: PTS,
            to: under(ROOT, pts)?,
            attributes,
        });
        let generated = Path::new(system::GENERATED);
        self.show(under(FILES, generated)?, generated, Kind::Folder, WRITABLE)
    }

    /// `ttyname` finds the terminal by searching /dev for its device.
    pub(super) fn console(&mut self, terminal: &Path) -> Result<(), Error> {
        let console = Path::new("/dev/console");
        self.file(console, 0o644, None)?;
        let (from, to) = (c_string(terminal)?, under(ROOT, console)?);
        self.mounts.push(Step::IfPresent(Box::new(Step::Bind { from, to, attributes: DEVICE })));
        Ok(())
    }

    /// Root could write `/proc/sys` with no capability, so for root all of it is read-only.
    pub(super) fn proc(&mut self, is_root: bool, processes: Processes) -> Result<(), Error> {
        let attributes = MOUNT_ATTR_NOEXEC | if is_root { READ_ONLY } else { WRITABLE };
        let to = under(ROOT, Path::new("/proc"))?;
        let is_independent =
            self.plan.follows_base && !self.files.has_rules_under(Path::new("/proc"));
        let options = if processes == Processes::Listed { &[] } else { PROC };
        let mount = |to| Step::Mount { kind: c"proc", options, to, attributes };
        let step = if is_independent || processes == Processes::Own {
            mount(to)
        } else {
            // Only a process in the namespace can mount its `/proc`, and init is outside.
            let folder = Step::Folder { path: SHARED_PROC.into(), mode: 0o755 };
            self.plan.command_steps.extend([folder, mount(SHARED_PROC.into())]);
            Step::Bind { from: SHARED_PROC.into(), to, attributes }
        };
        let steps = if is_independent { &mut self.plan.command_steps } else { &mut self.mounts };
        steps.push(step);
        for path in &REVEALING[..if is_root { REVEALING.len() } else { 1 }] {
            steps.push(Step::IfPresent(Box::new(mask(under(ROOT, Path::new(path))?, Kind::File))));
        }
        Ok(())
    }
}
