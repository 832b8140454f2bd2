//! The cloned children share this process's memory, so its allocator sees each call that they make.

#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{OsString, c_void};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use stockade_jail::{
    BuildContext, Event, Handlers, Launch, Mask, Monitor, PendingSandbox, Role, built_in,
};
use stockade_policy::files::Effect;
use stockade_policy::{Host, IsolationLevel, Kind, Places, Policy, Settings, Source};

/// Set by the first allocation, which comes before any child.
static OWN_PID: AtomicI32 = AtomicI32::new(0);
static CALLS_FROM_CHILDREN: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count() {
    let pid = rustix::process::getpid().as_raw_pid();
    if OWN_PID.compare_exchange(0, pid, SeqCst, SeqCst).is_err_and(|own| own != pid) {
        CALLS_FROM_CHILDREN.fetch_add(1, SeqCst);
    }
}

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count();
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count();
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A home folder with a package cache and a workspace.
struct Project {
    root: PathBuf,
    ws: PathBuf,
    variables: [(OsString, OsString); 2],
}

impl Host for Project {
    fn variables(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    fn ids(&self) -> (u32, u32) {
        (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        let found = path.symlink_metadata().ok()?;
        Some(match (found.is_dir(), found.is_symlink()) {
            (true, _) => Kind::Folder,
            (_, true) => Kind::Link,
            _ => Kind::File,
        })
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        path.read_link().ok()
    }

    fn entries(&self, _: &Path) -> Option<Vec<(OsString, Kind)>> {
        None
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        fs::read(path).ok()
    }
}

impl Project {
    fn in_folder(root: &Path) -> Self {
        for folder in ["home/ws/folder", "home/.npm", "session"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        fs::write(root.join("home/ws/secret"), "").unwrap();
        let variables =
            [("HOME".into(), root.join("home").into()), ("PATH".into(), "/usr/bin:/bin".into())];
        Self { root: root.into(), ws: root.join("home/ws"), variables }
    }

    /// `meanwhile` runs once the policy is resolved.
    fn start(
        &self,
        mut pending: Box<dyn PendingSandbox>,
        argv: &[&str],
        meanwhile: impl FnOnce(),
    ) -> Result<Monitor, stockade_jail::Error> {
        let places = Places::choose(self, self.ws.clone(), None, None, None).unwrap();
        let (deny, write) = (vec![self.ws.join("secret")], vec![self.root.join("granted")]);
        let settings = Settings { source: Source::Flag, deny, write, ..Settings::default() };
        let mut policy = Policy::resolve(self, places, &[settings]).unwrap();
        meanwhile();
        let name = format!("children-{}", std::process::id());
        pending.keep_caches(&self.root.join("layers"))?;
        pending.build(
            &mut policy,
            &BuildContext {
                name: &name,
                terminal: None,
                traces: false,
                records: false,
                taps_stderr: false,
            },
        )?;
        let null = File::options().read(true).write(true).open("/dev/null").unwrap();
        let argv: Vec<_> = argv.iter().map(Into::into).collect();
        let launch = Launch {
            argv: &argv,
            env: &policy.env,
            cwd: &self.ws,
            stdio: [null.as_fd(); 3],
            extra: None,
            limits: policy.limits,
            role: Role::Background,
        };
        pending.start(&launch, Handlers::default())
    }

    /// Takes each child through its set-up, its requests, its failures and its end.
    fn exercise(&self, open: impl Fn() -> Box<dyn PendingSandbox>) {
        let start = |argv: &[&str]| self.start(open(), argv, || {}).unwrap();
        let script = "mkfifo fifo; cat fifo & echo > fifo; wait; rm fifo; echo > ~/.npm/file; \
                      mkdir ../../granted; (sleep 600 &); exit 7";
        assert_eq!(wait(start(&["sh", "-ec", script])).code(), Some(7));
        fs::remove_dir(self.root.join("granted")).unwrap();
        assert_eq!(wait(start(&["no-such-program"])).code(), Some(127));

        let (mut process, secret) = (start(&["sleep", "600"]), self.ws.join("secret"));
        for mask in [Some(Mask::Closed), Some(Mask::Copy(b"A=".as_slice().into())), None] {
            process.confinement().mask(&secret, mask.as_ref()).unwrap();
        }
        process
            .confinement()
            .reapply(&self.ws.join("folder"), &Effect::Write, Kind::Folder)
            .unwrap();
        process.cancel();
        assert_eq!(wait(process).signal(), Some(libc::SIGTERM));
        drop(start(&["sleep", "600"]));

        let failed = self.start(open(), &["true"], || fs::remove_file(&secret).unwrap());
        assert!(failed.is_err_and(|error| error.is_stale()));
        fs::write(secret, "").unwrap();
    }
}

fn wait(mut process: Monitor) -> std::process::ExitStatus {
    match process.next([None; 5], Some(Instant::now() + Duration::from_secs(120))).unwrap() {
        Event::Ended(outcome) => outcome.status,
        Event::Exited(_) => {
            process.kill_leftovers();
            wait(process)
        }
        Event::Ready(_) => panic!("it never ended"),
    }
}

fn allocate_in_a_child() {
    extern "C" fn allocate(_: *mut c_void) -> i32 {
        drop(std::hint::black_box(Box::new(0)));
        0
    }
    let (mut stack, flags) =
        (vec![0u128; 16384], libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD);
    // SAFETY: this thread waits while the child uses the stack and its thread-local storage.
    unsafe {
        let top = stack.as_mut_ptr_range().end.cast();
        let pid = libc::clone(allocate, top, flags, std::ptr::null_mut());
        assert_eq!(libc::waitpid(pid, &mut 0, 0), pid);
    }
}

#[test]
fn children_never_call_the_allocator() {
    allocate_in_a_child();
    assert_eq!(CALLS_FROM_CHILDREN.swap(0, SeqCst), 2, "a child's calls must be counted");

    for level in [IsolationLevel::Full, IsolationLevel::Basic] {
        let folder = tempfile::tempdir().unwrap();
        let project = Project::in_folder(&folder.path().canonicalize().unwrap());
        let backend = built_in(level).unwrap();
        project.exercise(|| backend.open(false).unwrap());
        assert_eq!(CALLS_FROM_CHILDREN.load(SeqCst), 0, "{level:?}");

        let shared = backend.create_shared(false, &project.root.join("session")).unwrap();
        project.exercise(|| shared.open().unwrap());
        project.exercise(|| shared.open_among(shared.processes().unwrap()).unwrap());
        let sockets = shared.network().unwrap().sockets(&[[libc::AF_INET, libc::SOCK_STREAM, 0]]);
        assert_eq!(sockets[0].is_ok(), level == IsolationLevel::Full);
        assert_eq!(CALLS_FROM_CHILDREN.load(SeqCst), 0, "{level:?} in a session");
    }
}
