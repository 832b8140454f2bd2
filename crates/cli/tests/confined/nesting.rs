//! A sandbox inside the sandbox fails with a denial that says what to do.

#![cfg(target_os = "linux")]

use serde_json::json;

use crate::fixture::Project;

#[test]
fn program_that_needs_a_user_namespace_is_told_what_to_do() {
    let p = Project::new();
    for (script, advice) in [
        ("bwrap --unshare-user --dev-bind / / true", "without bwrap"),
        ("unshare -r true", "outside"),
    ] {
        let denials = &p.report(&[], script)["denials"];
        assert_eq!(denials[0]["target"], "a new user namespace", "{denials:#}");
        assert!(denials[0]["rule"].as_str().unwrap().contains(advice), "{denials:#}");
    }
}

#[test]
fn chromiums_words_count_as_an_error_and_not_as_data() {
    let p = Project::new();
    p.write(
        "log",
        "[1:1:0101/1.1:ERROR:zygote_host_impl_linux.cc:128] No usable sandbox! If this is\n",
    );
    p.run(&[], "cat log >&2; exit 1").fails("with --no-sandbox");
    assert_eq!(p.report(&[], "cat log")["denials"], json!([]));
}
