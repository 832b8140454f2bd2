//! What the profile allows, and its whole text.

use std::path::Path;
use std::time::SystemTime;

use stockade_jail::Features;
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Settings};

use super::evaluator::Profile;
use super::mac::{Mac, SCRATCH, text};
use crate::denials::{Run, Success, network};

const GRANTS: &str = r#"
    files = { read = ["~/.ssh/known_hosts"], write = ["~"], deny = ["private", "*.db", "src/**/gen-?.[ch]"] }
    network = { hosts = ["example.com"], ports = [5432], publish = [8080] }"#;
const OPEN: &str = "seatbelt_base = 'allow'\nmode = 'full-access'\nnetwork.direct = true";

fn profile(toml: &str) -> Profile {
    Profile::parse(&text(&Mac::new().policy(toml)))
}

#[track_caller]
fn check(is_allowed: impl Fn(&str) -> bool, allowed: &str, denied: &str) {
    allowed.split_whitespace().for_each(|it| assert!(is_allowed(it), "{it} is denied"));
    denied.split_whitespace().for_each(|it| assert!(!is_allowed(it), "{it} is allowed"));
}

/// `STOCKADE_UPDATE_SNAPSHOTS=1` rewrites them.
#[test]
fn profiles_are_as_they_were_reviewed() {
    for (name, toml) in [("default", ""), ("grants", GRANTS), ("open", OPEN)] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/inspect/tests/snapshots");
        let (file, made) = (folder.join(format!("{name}.sb")), text(&Mac::new().policy(toml)));
        if std::env::var_os("STOCKADE_UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&file, &made).unwrap();
        }
        assert!(made == std::fs::read_to_string(file).unwrap(), "{name}.sb is now:\n{made}");
    }
}

#[test]
fn protected_name_cannot_be_made_until_it_is_granted() {
    let profile = profile("files.write = ['/Users/me/app/.zed']");
    check(
        |path| profile.allows_at("file-write-create", format!("/Users/me/app/{path}")),
        ".claude/notes node_modules/a/.envrc .zed/tasks.json .envrc.example",
        ".envrc src/.claude/commands/a.md a.code-workspace",
    );
}

#[test]
fn system_folders_toolchains_and_the_selected_xcode_can_be_read_and_run() {
    for base in ["", "seatbelt_base = 'allow'"] {
        let profile = profile(base);
        for operation in ["file-read-data", "process-exec"] {
            check(
                |path| profile.allows_at(operation, path),
                "/bin/bash /opt/homebrew/bin/node /Users/me/.cargo/bin/cargo /Users/me/app/src/main.c \
                 /Applications/Xcode-beta.app/Contents/SharedFrameworks/DVT",
                "/Applications/Xcode.app/Contents/Developer/usr/bin/git /Users/me/notes /Users/me/.npmrc \
                 /System/Volumes/Data/Users/me/notes /Library/Keychains/System.keychain /private/tmp/other \
                 /opt/homebrew/var/postgresql/data /dev/disk0 /dev/ttys004",
            );
        }
        check(
            |path| profile.allows_at("file-write-data", path),
            &format!("/Users/me/app/new {SCRATCH}/tmp/new /dev/null /dev/ttys003"),
            &format!(
                "/opt/homebrew/bin/node /Users/me/.cargo/registry/index /private/tmp/new {SCRATCH}2/tmp"
            ),
        );
    }
}

#[test]
fn a_variable_selects_another_xcode() {
    let profile = profile("env.set.DEVELOPER_DIR = '/Applications/Xcode.app'");
    let git = |name: &str| format!("/Applications/{name}.app/Contents/Developer/usr/bin/git");
    check(|name| profile.allows_at("process-exec", git(name)), "Xcode", "Xcode-beta");
}

#[test]
fn ca_bundles_are_excepted_from_the_pem_rule_but_not_from_denied_places() {
    let profile = profile(
        "files.deny = ['private', '/opt/homebrew/etc/nginx/cert.pem']\nenv.set.SSL_CERT_FILE = '/etc/ssl/company.pem'",
    );
    check(
        |path| profile.allows_at("file-read-data", path),
        "/private/etc/ssl/cert.pem /private/etc/ssl/certs/root.pem /private/etc/ssl/company.pem \
         /opt/homebrew/etc/ca-certificates/cert.pem",
        "/opt/homebrew/etc/nginx/server.pem /opt/KEY.PEM /opt/homebrew/etc/nginx/cert.pem /Users/me/app/private/cacert.pem",
    );
}

#[test]
fn services_follow_the_network_and_never_include_launch_services_or_the_keychain() {
    let always =
        "system.opendirectoryd.libinfo logd system.notification_center SystemConfiguration.configd";
    let never = "coreservices.launchservicesd lsd.open SecurityServer securityd.xpc";
    for (network, allowed, denied) in [
        ("", "", "trustd.agent dnssd.service"),
        ("network.hosts = ['example.com']", "trustd.agent", "dnssd.service"),
        ("network.direct = true", "trustd.agent dnssd.service", ""),
    ] {
        for (base, opened, closed) in [("deny", "", "fonts"), ("allow", "fonts", "")] {
            let profile = profile(&format!("seatbelt_base = '{base}'\n{network}"));
            check(
                |name| profile.allows("mach-lookup", "global-name", format!("com.apple.{name}")),
                &[always, allowed, opened].join(" "),
                &[never, denied, closed].join(" "),
            );
            let resolves = profile.allows_at("network-outbound", "/private/var/run/mDNSResponder");
            assert_eq!(resolves, allowed.contains("dnssd"));
        }
    }
}

#[test]
fn signals_and_process_information_stay_inside() {
    for profile in ["", OPEN].map(profile) {
        for operation in ["signal", "process-info-pidinfo"] {
            check(
                |target| profile.allows(operation, "target", target),
                "self same-sandbox",
                "others",
            );
        }
        let sysctl = |name: &str| profile.allows("sysctl-read", "sysctl-name", name);
        check(
            sysctl,
            "hw.ncpu kern.osrelease kern.sysv.semmns kern.proc.pid.7",
            "kern.proc.all kern.procargs2",
        );
        let write = |name: &str| profile.allows("sysctl-write", "sysctl-name", name);
        check(write, "kern.grade_cputype", "kern.hostname");
        let ways_out = "lsopen appleevent-send job-creation file-mount";
        check(|operation| profile.allows(operation, "", ""), "process-fork", ways_out);
        let on_terminal = |command: &str| {
            let facts = [("path", &b"/dev/ttys003"[..]), ("ioctl-command", command.as_bytes())];
            profile.allows_all("file-ioctl", &facts)
        };
        // TIOCGWINSZ and TIOCSTI.
        check(on_terminal, &0x4008_7468.to_string(), &0x8001_7472_u32.to_string());
    }
}

#[test]
fn only_the_proxy_and_the_granted_ports_can_be_reached() {
    let (closed, granted) = (profile(""), profile(GRANTS));
    let others = "localhost:22 example.com:443";
    let ports = "localhost:50123 localhost:5432 localhost:8080";
    check(|to| closed.allows("network-outbound", "remote", to), "", &[ports, others].join(" "));
    check(|to| granted.allows("network-outbound", "remote", to), ports, others);
    check(|at| granted.allows("network-bind", "local", at), "localhost:8080", "localhost:50123");
    check(|to| profile(OPEN).allows("network-outbound", "remote", to), others, "");
}

#[test]
fn a_hidden_file_cannot_be_moved_linked_or_cloned_into_view() {
    let profile = profile(GRANTS);
    let token = "/Users/me/.cargo/credentials.toml";
    check(
        |it| profile.allows_at(it, token),
        "file-read-metadata",
        "file-write-unlink file-link file-clone",
    );
    let moves = |path: &str| profile.allows_at("file-write-unlink", path);
    check(
        moves,
        "/Users/me/notes /Users/me/app/src",
        "/Users/me/.cargo /Users/me/Library /Users/me/.local",
    );
}

#[test]
fn folder_can_be_cloned_unless_it_may_hold_a_hidden_file() {
    let clones = |toml: &str, path: &str| {
        let facts = [("path", path.as_bytes()), ("vnode-type", b"DIRECTORY")];
        profile(toml).allows_all("file-clone", &facts)
    };
    let own = format!("{SCRATCH}/root/.bun/install/cache/package");
    check(
        |path| clones("files.deny = ['/Users/me/app/private/cacert.pem']", path),
        &format!("{own} /Users/me/app/src"),
        "/Users/me/app /Users/me/app/private /opt/homebrew/etc/nginx",
    );
    check(|path| clones("files.deny = ['*.db']", path), &own, "/Users/me/app/src");
}

#[test]
fn localhost_grant_opens_every_port_there_and_no_other_host() {
    let (mac, granted) = (Mac::new(), "network.localhost = true");
    for (toml, open, closed) in [("", "", "localhost:49152"), (granted, "localhost:49152", "")] {
        let profile = profile(toml);
        check(|at| profile.allows("network-bind", "local", at), open, closed);
        check(|at| profile.allows("network-inbound", "local", at), open, closed);
        let reaches = |to: &str| {
            let ends = [("local", &b"localhost:50000"[..]), ("remote", to.as_bytes())];
            let allowed = profile.allows_all("network-outbound", &ends);
            assert_eq!(allowed, mac.policy(toml).decide_connect(&to.parse().unwrap()).allowed);
            allowed
        };
        check(reaches, open, &format!("{closed} example.com:443"));
    }
    let denying = format!("{granted}\nnetwork.deny = ['localhost:22']");
    let denying = Settings::from_file(Path::new("/policy.toml"), denying.as_bytes()).unwrap();
    assert!(mac.resolve(denying).is_none());
}

#[test]
fn refused_server_is_a_denial_that_names_the_grant() {
    let told = |toml: &str, stderr: &str| {
        let (mac, mut denials) = (Mac::new(), Vec::new());
        let (cwd, started, features) = (Path::new("/"), SystemTime::now(), Features::SEATBELT);
        let run =
            Run { script: "", cwd, started, features, sees_writes: false, success: Success::No };
        network::add_from_stderr(&mac, &mac.policy(toml), &run, stderr, &mut denials);
        Vec::from_iter(denials.iter().filter_map(Denial::allow_line))
    };
    for stderr in [
        "    self.socket.bind(self.server_address)\n    ~~~^^^\nPermissionError: [Errno 1] Operation not permitted",
        "Error: listen EPERM: operation not permitted 0.0.0.0",
        "panic: httptest: failed to listen on a port: listen tcp6 [::1]:0: bind: operation not permitted",
        "java.net.SocketException: Operation not permitted",
        "Operation not permitted - bind(2) for \"127.0.0.1\" port 0",
    ] {
        assert_eq!(told("", stderr), ["stockade allow localhost"], "{stderr}");
        assert_eq!(told("network.localhost = true", stderr), [""; 0]);
    }
    assert_eq!(
        told("", "serving on localhost\ncat: /Users/me/notes: Operation not permitted"),
        [""; 0]
    );
}

#[test]
fn wrapper_of_git_opens_only_its_own_paths_in_the_state_folder() {
    let (mut policy, git) = (Mac::new().policy(""), "/Users/me/.local/state/stockade/git");
    let rules = [("bin", Effect::Read), ("runs/RUN", Effect::Socket)];
    policy.files.placeholders.state_rules =
        rules.map(|(it, effect)| (Path::new(git).join(it), effect)).into();
    let profile = Profile::parse(&text(&policy));
    let allows = |operation, path: &str| profile.allows_at(operation, format!("{git}/{path}"));
    check(|path| allows("process-exec", path), "bin/git", "other");
    check(|path| allows("network-outbound", path), "runs/RUN", "runs/OTHER");
    check(|path| allows("file-write-data", path), "", "bin/git runs/RUN");
}

#[test]
fn a_path_in_another_case_gets_the_same_rule() {
    let mac = Mac::new();
    let policy = mac.policy("files = { read = ['~'], deny = ['SRC'] }");
    let reads = |path: &str| policy.decide_file(&mac, Access::Read, Path::new(path)).1.allowed;
    check(reads, "/users/me/NOTES", "/Users/me/.SSH/id_ed25519 /Users/me/app/src/main.c");
}

#[test]
fn package_managers_join_the_path_first_only_if_launchd_chose_it() {
    let path = |mac: &Mac| mac.policy("").env.get("PATH").unwrap().value.clone();
    let mut mac = Mac::new();
    assert_eq!(path(&mac), "/opt/homebrew/bin:/opt/local/bin:/usr/bin:/bin:/usr/sbin:/sbin");
    mac.variables[1].1 = "/usr/bin:/opt/homebrew/bin".into();
    assert_eq!(path(&mac), "/usr/bin:/opt/homebrew/bin:/opt/local/bin");
}
