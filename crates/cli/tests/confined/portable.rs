//! Promises whose other tests need Linux, in scripts that a Mac can run too.

use crate::fixture::{Project, SIGNAL_REFUSED};

#[test]
fn file_outside_is_out_of_reach_until_granted() {
    let p = Project::new();
    p.write("$OUTSIDE/f", "kept");
    p.host("ln -s $OUTSIDE/f link");
    p.run(&[], "cat link").fails("No such file");
    assert_eq!(p.run(&["--allow-read", "$OUTSIDE"], "cat link").ok(), "kept");
    for (script, why) in [
        ("echo x > link", "Read-only"),
        ("ln $OUTSIDE/f hard; echo x > hard", "cross-device"),
        ("mv $OUTSIDE/f .", "Read-only"),
    ] {
        p.run(&["--allow-read", "$OUTSIDE"], script).fails(why);
        assert_eq!(p.read("$OUTSIDE/f"), "kept");
    }
    p.run(&["--allow-write", "$OUTSIDE"], "echo x > link").ok();
}

#[test]
fn secret_is_hidden_in_any_case_whatever_its_folder_is_called() {
    let p = Project::new();
    for folder in ["a\")(allow default)(\"", "back\\slash", "line\nbreak\u{1b}", "caf\u{e9}.*"] {
        p.write(format!("{folder}/.env"), "canary");
    }
    assert_eq!(p.host("cat */.env"), "canary".repeat(4));
    assert_eq!(p.run(&[], "for d in */; do cat \"$d.env\" \"$d.ENV\" || :; done").ok(), "");
}

#[test]
fn host_process_cannot_be_signalled_and_the_commands_own_can() {
    let p = Project::new();
    let mut victim = p.start_on_host("touch ready; exec sleep 600");
    p.run(&[], &format!("kill {}", victim.0.id())).fails_with_one_of(SIGNAL_REFUSED);
    assert!(victim.0.try_wait().unwrap().is_none());
    assert_eq!(p.run(&[], "sleep 600 & kill -9 $!; wait $! || echo $?").ok(), "137\n");
}
