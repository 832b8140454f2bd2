//! `doctor --fix`, with stand-ins for sudo and AppArmor that change only the test's own folder.

use crate::fixture::{Done, Project};
use crate::restricted::{UBUNTU, project};

/// Runs the command as the user, with the test's folder in place of the system's.
const SUDO: &str = r#"#!/bin/bash
echo "sudo $*" >> $OUTSIDE/log
exec "${@/#\/etc\/apparmor.d/$OUTSIDE/profiles}"
"#;
const PARSER: &str = "#!/bin/sh\ncat > $OUTSIDE/loaded\n";

fn with_stand_ins(parser: &str) -> Project {
    let p = project();
    p.write("../.local/bin/sudo", SUDO);
    p.write("../.local/bin/apparmor_parser", parser);
    p.host("chmod +x ~/.local/bin/*; mkdir $OUTSIDE/profiles");
    p
}

/// Runs `doctor --fix` as an ordinary user of Ubuntu, who types this answer.
fn fix(p: &Project, program: &str, answer: &str) -> Done {
    let as_user =
        UBUNTU.replace("exec forbid", "exec unshare --map-user=1000 --map-group=1000 forbid");
    p.try_host(&format!("printf '{answer}' | {as_user} {program} doctor --fix"))
}

#[test]
fn profile_for_the_real_path_is_shown_then_loaded_and_installed() {
    let p = with_stand_ins(PARSER);
    p.host(r#"d=~/'a "b*{'; mkdir "$d"; ln $ROOT/bin/stockade "$d/s" || cp $ROOT/bin/stockade "$d/s"; ln -s "$d/s" ~/link"#);
    let done = fix(&p, "~/link", "y\\n");
    let (name, profile) = (p.host("ls $OUTSIDE/profiles"), p.read("$OUTSIDE/loaded"));
    assert!(profile.contains(r#"/home/a\x20\x22b\x2a\x7b/s" flags=(unconfined)"#), "{profile}");
    assert_eq!(p.host("cat $OUTSIDE/profiles/stockade-*"), profile);
    let log = p.read("$OUTSIDE/log");
    assert_eq!(log, format!("sudo apparmor_parser --replace\nsudo tee /etc/apparmor.d/{name}"));
    let (shown, after) = done.err.split_once("[y/N]").unwrap();
    assert!(profile.lines().chain(log.lines()).all(|line| shown.contains(line)), "{shown}");
    assert!(shown.contains("can be changed without root"), "{shown}");
    // The stand-in has lifted no restriction, which a new start of the program shows.
    assert!(done.code == 1 && after.contains("still refused"), "{done:#?}");
}

#[test]
fn nothing_is_run_without_a_yes() {
    let p = with_stand_ins(PARSER);
    for answer in ["", "n\\n"] {
        fix(&p, "stockade", answer).fails("nothing was changed");
    }
    assert!(!p.has("$OUTSIDE/log"));
}

#[test]
fn profile_that_does_not_load_is_not_installed() {
    let p = with_stand_ins("#!/bin/sh\necho 'syntax error' >&2; exit 1\n");
    let done = fix(&p, "stockade", "y\\n");
    let says = |text| done.err.contains(text);
    assert!(done.code == 125 && says("syntax error") && says("--replace` failed"), "{done:#?}");
    assert_eq!(p.host("ls $OUTSIDE/profiles"), "");
}

#[test]
fn with_nothing_that_it_can_fix_it_says_so() {
    let p = with_stand_ins(PARSER);
    let here = p.try_host("echo y | stockade doctor --fix");
    let said = if here.out.contains("remedy:") { "can't carry out" } else { "nothing to fix" };
    assert!(here.err.contains(said), "{here:#?}");
    assert_eq!(here.code == 0, here.out.contains("Commands get full"), "{here:#?}");

    let container = p.try_host("echo y | forbid namespaces stockade doctor --fix");
    assert!(container.out.contains("seccomp.json"), "{container:#?}");
    container.fails("can't carry out");
    assert!(!p.has("$OUTSIDE/log"));
}
