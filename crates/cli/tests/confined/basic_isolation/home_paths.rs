//! Programs that don't take the home folder from `$HOME`, or that compare or keep its path.

use super::BASIC;
use crate::fixture::Project;

#[test]
fn passwd_names_the_home_folder_that_the_command_has() {
    let script = r#"home=$(getent passwd $(id -u) | cut -d: -f6); test "$home" = ~
        mkdir -p $home/.m2; echo x > $home/.m2/f; test -f $home/.m2/f; grep -v ":$(id -u):" /etc/passwd"#;
    let p = Project::new();
    assert_eq!(p.run(BASIC, script).ok(), p.host(r#"grep -v ":$(id -u):" /etc/passwd"#));
}

#[test]
fn includes_that_depend_on_the_home_folder_give_the_same_identity() {
    let p = Project::new();
    p.write("../work.inc", "[user]\nemail = work@example.invalid\n");
    let usual = p.read("../.gitconfig");
    let cases = [
        ("gitdir:~/project/", "work"),
        ("gitdir/i:~/PROJ*/", "work"),
        ("gitdir:./project/.git", "work"),
        ("gitdir:~/other/", "test"),
    ];
    for (condition, name) in cases {
        let include = format!("{usual}[includeIf \"{condition}\"]\npath = ~/work.inc\n");
        p.write("../.gitconfig", &include);
        let email = format!("{name}@example.invalid\n");
        assert_eq!(p.host("git config user.email"), email);
        for flags in [BASIC, &[BASIC, &["--fork", "f"]].concat()] {
            let commit = "git commit -q --allow-empty -m x; git log -1 --format=%ae";
            assert_eq!(p.run(flags, commit).ok(), email, "{condition} {flags:?}");
        }
    }
}

#[test]
fn symlink_to_a_granted_path_under_the_home_folder_works_on_the_host() {
    let p = Project::new();
    p.write("$OUTSIDE/f", "kept");
    p.run(&[BASIC, &["--allow-read", "$OUTSIDE"]].concat(), "ln -s ~/documents/f link; touch ~/.f")
        .ok();
    assert_eq!(p.host("readlink link; cat link"), p.fill("$OUTSIDE/f\nkept"));
}

/// The real pnpm is in the trials.
#[test]
fn pnpms_record_has_the_hosts_store_and_reads_as_the_commands() {
    let p = Project::new();
    p.write(
        "pnpm",
        r#"line="storeDir: $HOME/.local/share/pnpm/store/v10"; cd node_modules
        test ! -e .modules.yaml || { read -r old < .modules.yaml; test "$old" = "$line"; }
        echo "$line" > .modules.yaml$1; test -z "$1" || mv .modules.yaml$1 .modules.yaml"#,
    );
    p.host("mkdir node_modules");
    for suffix in ["", ".1234", ""] {
        p.run(BASIC, &format!("bash -e pnpm {suffix}; rm -rf copy; cp -r node_modules copy")).ok();
        p.host("bash -e pnpm; diff -r node_modules copy");
    }
}
