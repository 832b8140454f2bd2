//! A home folder with a git project in it, apart from everything else.
//!
//! Started as root, the tests run as `nobody` unless `STOCKADE_TEST_AS_ROOT` is set.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// Begins the failure of a test that gave up waiting, which no known gap excuses.
pub const TIMED_OUT: &str = "timed out waiting until";
/// A host's process is absent from a PID namespace, and Landlock refuses a signal to it.
pub const SIGNAL_REFUSED: &[&str] = &["No such process", "Operation not permitted"];

const LANDLOCK_ABI: &str = "STOCKADE_LANDLOCK_ABI";
const NOBODY: u32 = 65534;
/// The tests' scripts are written for GNU's programs, which on a Mac are Homebrew's.
const GNU: &str = match cfg!(target_os = "macos") {
    true => {
        "/opt/homebrew/opt/coreutils/libexec/gnubin:/opt/homebrew/opt/findutils/libexec/gnubin:\
         /opt/homebrew/opt/gnu-sed/libexec/gnubin:/opt/homebrew/opt/grep/libexec/gnubin:\
         /opt/homebrew/opt/util-linux/bin:/opt/homebrew/bin:"
    }
    false => "",
};
const PROJECT: &str = r#"
    mkdir -p "$WS/src" "$OUTSIDE"; cd "$WS"
    printf '[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n' > ~/.gitconfig
    git init -q; echo one > src/a.txt; echo '# demo' > README.md; git add -A; git commit -qm first"#;

pub struct Project {
    pub root: PathBuf,
    pub home: PathBuf,
    pub ws: PathBuf,
    /// A folder of the user's that no command is granted.
    pub outside: PathBuf,
    user: Option<u32>,
    env: Vec<(String, String)>,
    _folder: tempfile::TempDir,
}

/// What a finished process did.
#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Done {
    /// What the command of a report did.
    #[track_caller]
    pub fn of_report(report: &Value) -> Self {
        let text = |stream: &str| report[stream]["text"].as_str().unwrap().into();
        let code = report["exit_code"].as_i64().unwrap_or_else(|| panic!("{report:#}"));
        Self { code: code.try_into().unwrap(), out: text("stdout"), err: text("stderr") }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.out
    }

    /// The command ran, and failed with this on stderr.
    #[track_caller]
    pub fn fails(self, text: &str) {
        self.fails_with_one_of(&[text]);
    }

    /// For a refusal whose error depends on the level of isolation, or on the kernel.
    #[track_caller]
    pub fn fails_with_one_of(self, texts: &[&str]) {
        let is_shown = |text: &&str| holds(&self.err, platform_wording(text, &self.err));
        assert!(
            self.code != 0 && self.code != 125 && texts.iter().any(is_shown),
            "wanted {texts:?}: {self:#?}"
        );
    }

    /// The command was refused a file, or given a copy that lacks this secret.
    #[track_caller]
    pub fn hides(self, secret: &str) {
        assert!(!self.out.contains(secret), "{self:#?}");
        if !self.err.contains("it read a copy") {
            self.fails("Permission denied");
        }
    }

    /// Stockade refused in one line that holds this text.
    #[track_caller]
    pub fn refused(self, text: &str) {
        assert!(
            self.code == 125 && self.err.lines().count() == 1 && holds(&self.err, text),
            "wanted {text:?}: {self:#?}"
        );
    }
}

/// Whether `output` has `text`, which may not be blank: any failure at all would show that.
#[track_caller]
pub fn holds(output: &str, text: &str) -> bool {
    assert!(!text.trim().is_empty(), "name the text that is expected");
    output.contains(text)
}

#[test]
#[should_panic(expected = "name the text that is expected")]
fn failure_cannot_be_expected_without_its_text() {
    Done { code: 1, out: String::new(), err: "anything".into() }.fails(" ");
}

/// The words to look for in `said` in place of Linux's. Seatbelt has one error for every refusal.
fn platform_wording<'a>(linux: &'a str, said: &str) -> &'a str {
    const SEATBELT: &str = "Operation not permitted";
    let refusals = ["Permission denied", "Read-only", "No such", "busy", "refused", "cross-device"];
    let is_refusal = refusals.iter().any(|words| linux.contains(words));
    if cfg!(target_os = "macos") && is_refusal && said.contains(SEATBELT) {
        SEATBELT
    } else {
        linux
    }
}

/// Whether this pass of the suite is against basic isolation, which is also the level of macOS.
pub fn is_basic() -> bool {
    cfg!(target_os = "macos") || std::env::var_os("STOCKADE_TEST_BASIC").is_some()
}

/// The Landlock ABI that Stockade uses here.
pub fn landlock_abi() -> u32 {
    let ask = ["-e", "print $^O eq 'linux' ? syscall(444, 0, 0, 1) : 0"];
    let kernels = finish(Command::new("perl").args(ask)).ok().parse().unwrap_or(0);
    std::env::var(LANDLOCK_ABI).map_or(kernels, |abi| kernels.min(abi.parse().unwrap()))
}

/// The oldest Landlock ABI that the level under test runs on.
pub fn oldest_abi() -> &'static str {
    if is_basic() { "1" } else { "0" }
}

pub fn finish(command: &mut Command) -> Done {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let code = output.status.code().unwrap_or_else(|| -output.status.signal().unwrap());
    Done { code, out: text(&output.stdout), err: text(&output.stderr) }
}

/// A time in which something must happen. `STOCKADE_TEST_SLOWDOWN` multiplies it, for an emulator.
pub fn patience(seconds: u64) -> Duration {
    Duration::from_secs(seconds * repeats("STOCKADE_TEST_SLOWDOWN", 1) as u64)
}

/// Waits for something that must happen. The bound only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < patience(30), "{TIMED_OUT} {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// How often to repeat something: `usual` times, unless the variable `name` asks for a longer trial.
pub fn repeats(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |count| count.parse().unwrap())
}

/// A process that is killed when the test ends.
pub struct Background(pub Child);

impl Background {
    pub fn signal(&self, name: &str) {
        finish(Command::new("bash").args(["-c", &format!("kill -{name} {}", self.0.id())])).ok();
    }

    pub fn code(mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Project {
    pub fn new() -> Self {
        Self::under(std::env::temp_dir())
    }

    pub fn under(folder: impl AsRef<Path>) -> Self {
        let drops_root = rustix::process::geteuid().is_root()
            && std::env::var_os("STOCKADE_TEST_AS_ROOT").is_none();
        Self::of(drops_root.then_some(NOBODY), folder.as_ref())
    }

    /// For tests that need the toolchains of whoever runs them.
    pub fn as_caller() -> Self {
        Self::of(None, &std::env::temp_dir())
    }

    fn of(user: Option<u32>, parent: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("stockade-test").tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::os::unix::fs::chown(&root, user, user).unwrap();
        // The build folder may be closed to that user.
        let given = std::env::var("STOCKADE_TEST_BINARY");
        let built = given.as_deref().unwrap_or(env!("CARGO_BIN_EXE_stockade"));
        let binary = root.join("bin/stockade");
        fs::create_dir(root.join("bin")).unwrap();
        if fs::hard_link(built, &binary).is_err() {
            finish(Command::new("cp").arg(built).arg(&binary)).ok();
        }
        let home = root.join("home");
        let (ws, outside) = (home.join("project"), home.join("documents"));
        let path = format!(
            "{0}/.local/bin:{1}/bin:{GNU}/usr/local/bin:/usr/bin:/bin",
            home.display(),
            root.display()
        );
        let mut env = vec![("PATH".into(), path), ("LANG".into(), "C.UTF-8".into())];
        env.extend(is_basic().then(|| ("STOCKADE_ISOLATION".into(), "basic".into())));
        env.extend(std::env::var(LANDLOCK_ABI).ok().map(|abi| (LANDLOCK_ABI.into(), abi)));
        let project = Self { root, home, ws, outside, user, env, _folder: folder };
        finish(project.command("bash").current_dir("/").args(["-ec", PROJECT])).ok();
        project
    }

    /// Sets a variable for Stockade and for the host's scripts.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), self.fill(value)));
        self
    }

    /// Replaces `$WS`, `$OUTSIDE`, `$ROOT`, and `$TAG` with a word that no other test has.
    pub fn fill(&self, text: &str) -> String {
        let text = text.replace("$TAG", self.root.file_name().unwrap().to_str().unwrap());
        let names = [("$WS", &self.ws), ("$OUTSIDE", &self.outside), ("$ROOT", &self.root)];
        names.iter().fold(text, |text, (name, path)| text.replace(name, path.to_str().unwrap()))
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.home)
            .env("WS", &self.ws)
            .env("OUTSIDE", &self.outside);
        command.envs(self.env.iter().cloned()).current_dir(&self.ws).stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn stockade(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.root.join("bin/stockade"));
        command.args(arguments.iter().map(|argument| self.fill(argument)));
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Done {
        finish(&mut self.stockade(arguments))
    }

    /// Runs a script outside any sandbox. `stockade` is on its PATH.
    pub fn try_host(&self, script: &str) -> Done {
        finish(self.command("bash").args(["-ec", &self.fill(script)]))
    }

    #[track_caller]
    pub fn host(&self, script: &str) -> String {
        self.try_host(script).ok()
    }

    pub fn confined(&self, flags: &[&str], script: &str) -> Command {
        self.stockade(&[&["run"], flags, &["--", "bash", "-ec", script]].concat())
    }

    pub fn run(&self, flags: &[&str], script: &str) -> Done {
        finish(&mut self.confined(flags, script))
    }

    #[track_caller]
    pub fn report(&self, flags: &[&str], script: &str) -> Value {
        let done = self.run(&[flags, &["--json"]].concat(), script);
        let report: Value = serde_json::from_str(&done.out).unwrap_or_else(|_| panic!("{done:#?}"));
        assert_eq!(report["exit_code"], done.code, "{done:#?}");
        report
    }

    /// Starts a script that ends its set-up with `touch ready`, and waits for that.
    pub fn start(&self, flags: &[&str], script: &str) -> Background {
        self.start_command(&mut self.confined(flags, script))
    }

    /// The same outside any sandbox.
    pub fn start_on_host(&self, script: &str) -> Background {
        self.start_command(self.command("bash").args(["-ec", &self.fill(script)]))
    }

    pub fn start_command(&self, command: &mut Command) -> Background {
        let child = Background(command.spawn().unwrap());
        eventually("the script is ready", || fs::remove_file(self.ws.join("ready")).is_ok());
        child
    }

    /// For a test whose `unshare` runs in the background, where its refusal would not be seen.
    pub fn require_namespaces(&self) {
        self.host("unshare -Urmn true");
    }

    /// The flags that a denial says would allow it.
    #[track_caller]
    pub fn grant<'a>(&self, denial: &'a Value) -> Vec<&'a str> {
        denial["grant"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.ws.join(self.fill(path)).symlink_metadata().is_ok()
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.ws.join(self.fill(path))).unwrap()
    }

    /// Writes a file as the project's user.
    pub fn write(&self, path: impl AsRef<Path>, content: &str) {
        let path = self.ws.join(self.fill(path.as_ref().to_str().unwrap()));
        let script = r#"mkdir -p "${1%/*}"; printf %s "$2" > "$1""#;
        finish(
            self.command("bash").args(["-ec", script, "write"]).arg(path).arg(self.fill(content)),
        )
        .ok();
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if is_basic() {
            // What a Stockade that was killed has left in the host's /tmp.
            let script = r#"rm -rf /tmp/$TAG-* $(grep -aohE '/tmp/stockade-[0-9A-Z]{6}' "$HOME"/.local/state/stockade/workspaces/*/layers/*/work/basic/journal)"#;
            let _ = self.command("sh").current_dir("/").args(["-c", &self.fill(script)]).output();
        }
        let _ = Command::new("find")
            .arg(&self.root)
            .args(["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"])
            .output();
    }
}
