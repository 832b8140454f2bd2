//! What the profile allows, and its whole text.

use std::path::Path;

use stockade_policy::files::Access;

use super::evaluator::Profile;
use super::mac::{Mac, SCRATCH, text};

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
    let always = "system.opendirectoryd.libinfo logd system.notification_center";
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
        check(sysctl, "hw.ncpu kern.osrelease", "kern.proc.all kern.procargs2");
        let ways_out = "lsopen appleevent-send job-creation file-mount";
        check(|operation| profile.allows(operation, "", ""), "process-fork", ways_out);
        assert!(!profile.allows("file-ioctl", "ioctl-command", "TIOCSTI"));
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
fn only_the_commands_own_files_can_be_made_immutable() {
    let profile = profile("");
    check(
        |path| profile.allows_at("file-write-flags", path),
        &format!("{SCRATCH}/x"),
        "/Users/me/app/x",
    );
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
