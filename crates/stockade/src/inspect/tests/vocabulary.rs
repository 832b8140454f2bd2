//! The words that a profile may have. One that a version of macOS doesn't know stops every command.
//!
//! Each is in a profile that is in use on the supported versions: Codex's, sandbox-runtime's,
//! Chromium's, WebKit's or the system's own. Add none without finding it in one. These two are
//! known to fail: `TIOCSTI` by name before macOS 15, and `(with errno ENOTSUP)` on 27.

const OPERATIONS: &str = "default appleevent-send file-clone file-ioctl file-link \
    file-map-executable file-mount file-read* file-read-data file-read-metadata \
    file-test-existence file-unmount file-write* file-write-create file-write-data \
    file-write-unlink hid-control iokit-open ipc-posix-sem ipc-posix-shm* ipc-posix-shm-read* \
    job-creation lsopen mach-lookup mach-priv-task-port mach-task-name network* network-bind \
    network-inbound network-outbound nvram* process-exec* process-fork process-info* pseudo-tty \
    signal sysctl-read sysctl-write system-fcntl system-mac-syscall system-socket \
    user-preference-write";

/// Each filter, and what it takes: a string, a decimal number or one of some words.
#[rustfmt::skip]
const FILTERS: &[(&str, &[&str])] = &[
    ("literal", &[STRING]), ("subpath", &[STRING]), ("regex", &[STRING]), ("extension", &[STRING]),
    ("global-name", &[STRING]), ("global-name-prefix", &[STRING]),
    ("sysctl-name", &[STRING]), ("sysctl-name-prefix", &[STRING]),
    ("ipc-posix-name", &[STRING]), ("ipc-posix-name-prefix", &[STRING]),
    ("iokit-registry-entry-class", &[STRING]), ("mac-policy-name", &[STRING]),
    ("ioctl-command", &[NUMBER]), ("fcntl-command", &[NUMBER]), ("socket-protocol", &[NUMBER]),
    ("mac-syscall-number", &[NUMBER]),
    ("socket-domain", &["AF_UNIX", "AF_ROUTE", "AF_SYSTEM"]), ("vnode-type", &["DIRECTORY"]),
    ("target", &["self", "same-sandbox"]),
    ("local", &["ip", "tcp", STRING]), ("remote", &["ip", "tcp", STRING]),
];
pub const STRING: &str = "a string";
const NUMBER: &str = "a number";

/// Seatbelt's reader has no room for a longer one.
pub const MAX_STRING_BYTES: usize = 1023;

#[track_caller]
pub fn check_operation(name: &str) {
    assert!(
        OPERATIONS.split(' ').any(|it| it == name),
        "no known profile has the operation {name}"
    );
}

/// `argument` is a word, or [`STRING`].
#[track_caller]
pub fn check_filter(name: &str, argument: &str) {
    let kind = if argument.parse::<u32>().is_ok() { NUMBER } else { argument };
    let is_known = FILTERS.iter().any(|(known, takes)| *known == name && takes.contains(&kind));
    assert!(is_known, "no known profile has ({name} {argument})");
}

#[test]
fn profile_with_an_unknown_word_is_noticed() {
    for rule in [
        "(deny file-ioctl (ioctl-command TIOCSTI))",
        "(deny file-ioctl (ioctl-command #x80017472))",
        "(deny file-clone (with errno ENOTSUP))",
        "(deny file-write-everything)",
        "(allow network-outbound (remote ip \"127.0.0.1:80\"))",
    ] {
        let parse = || super::evaluator::Profile::parse(&format!("(version 1){rule}"));
        let failure = std::panic::catch_unwind(parse).err().expect(rule);
        assert!(failure.downcast::<String>().unwrap().contains("no known profile has"), "{rule}");
    }
}
