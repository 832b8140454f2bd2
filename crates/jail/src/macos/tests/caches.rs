//! Caches that start as clones of the host's.

use std::fs;

use super::fixture::Project;

fn write_large(project: &Project, cache: &str) {
    (0..=500).for_each(|number| project.write_at_home(&format!("{cache}/{number}"), "warm"));
}

#[test]
fn cache_starts_as_the_hosts_without_its_private_parts_and_never_changes_it() {
    let p = Project::new();
    let caches = [".npm/a", ".cache/uv/a", "Library/Caches/pip/a"];
    let private = [".npm/_logs/a", ".cache/browser/a", "Library/Caches/Safari/a"];
    caches.iter().chain(&private).for_each(|path| p.write_at_home(path, "host "));
    let (shown, hidden) = (caches.join(" "), private.join(" "));
    let done = p.run(&format!("cd; cat {shown} {hidden}; echo own | tee {shown} > /dev/null"));
    assert_eq!(done.out, "host host host ");
    assert_eq!(p.run(&format!("cd; cat {shown}")).out, "own\nown\nown\n");
    assert!(caches.iter().all(|path| fs::read(p.home.join(path)).unwrap() == b"host "));
    crate::macos::Layer::clear(&p.root.join("layers")).unwrap();
    assert_eq!(p.run("cat ~/.npm/a").out, "host ");
}

#[test]
fn large_cache_is_cloned_once_a_project_can_use_it() {
    let p = Project::new();
    write_large(&p, ".npm");
    assert_eq!(p.run("cat ~/.npm/0").out, "");
    fs::write(p.ws.join("package.json"), "{}").unwrap();
    assert_eq!(p.run("cat ~/.npm/0").out, "warm");
}

#[test]
fn hosts_crates_serve_a_command_that_has_neither_a_clone_nor_a_network() {
    let mut p = Project::new();
    write_large(&p, ".cargo/registry");
    assert_eq!(p.run("cat ~/.cargo/registry/0").out, "warm");
    p.settings.direct_network = Some(true);
    assert_eq!(p.run("ls ~/.cargo/registry/; touch ~/.cargo/registry/new").out, "");
    assert!(!p.home.join(".cargo/registry/new").exists());
}

#[test]
fn symlink_that_a_command_has_left_leads_no_clone_elsewhere() {
    let p = Project::new();
    assert!(p.run("ln -s \"$PWD\" ~/.cache/node").outcome.status.success());
    p.write_at_home(".cache/node/corepack/a", "host");
    assert!(p.run("true").outcome.status.success());
    assert!(!p.ws.join("corepack").exists());
}

#[test]
fn later_deny_holds_for_the_clone_too() {
    let mut p = Project::new();
    p.write_at_home(".npm/private/a", "host");
    let clone = p.run("cd -P ~/.npm/private && pwd").out;
    p.settings.deny.push(p.home.join(".npm/private"));
    let running = p.start(&["cat", &format!("{}/a", clone.trim())], crate::Role::Background);
    let denied = (clone.trim().into(), stockade_policy::files::Effect::Denied);
    assert_eq!(running.policy.files.placeholders.state_rules, [denied]);
    // Only a Mac enforces it.
    assert_eq!(running.wait().out.is_empty(), cfg!(target_os = "macos"));
}
