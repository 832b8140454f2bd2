//! Variables and descriptors.

use crate::fixture::Project;

#[test]
fn only_listed_and_granted_variables_get_in() {
    let p = Project::new().env("API_KEY", "canary").env("LC_TIME", "C").env("RUST_LOG", "debug");
    let script = "env; cat /proc/*/environ /proc/*/cmdline || :";
    let seen = p.run(&["--env", "RUST_LOG", "--env", "A=b=c", "--env", "UNSET"], script).ok();
    assert!(
        ["LC_TIME=C\n", "RUST_LOG=debug\n", "A=b=c\n"].iter().all(|line| seen.contains(line)),
        "{seen}"
    );
    assert!(!seen.contains("canary") && !seen.contains("UNSET"), "{seen}");
    assert!(p.run(&["--env", "API_KEY"], script).ok().contains("canary"));
}

#[test]
fn npm_does_not_look_for_its_own_update_unless_told_to() {
    let (p, script) = (Project::new(), "npm config get update-notifier");
    assert_eq!(p.run(&[], script).ok(), "false\n");
    assert_eq!(p.run(&["--env", "npm_config_update_notifier=true"], script).ok(), "true\n");
}

#[test]
fn descriptors_above_two_are_closed() {
    let p = Project::new();
    let list = "sh -c 'ls /proc/$$/fd' 3< README.md 900< README.md | xargs";
    assert!(p.host(list).contains(" 900"));
    assert_eq!(p.host(&format!("stockade run -- {list}")), "0 1 2\n");
}

#[test]
fn certificates_that_a_variable_names_are_readable() {
    let p = Project::new().env("NODE_EXTRA_CA_CERTS", "$OUTSIDE/company.pem");
    p.write("$OUTSIDE/company.pem", "roots");
    assert_eq!(p.run(&[], "cat $NODE_EXTRA_CA_CERTS").ok(), "roots");
}

#[test]
fn user_known_only_to_a_directory_service_has_a_name() {
    let script = "unshare --map-user=54321 --map-group=54321 env USER=ada stockade run -- id -un";
    assert_eq!(Project::new().host(script), "ada\n");
}
