//! What `apply` makes of files that both sides have changed.

use serde_json::json;

use super::{FILES, answer, apply, diverged, in_fork};
use crate::fixture::Project;

/// A name, the start, the fork's change and the user's. Each case has a folder of its own.
type Case = [&'static str; 4];

fn in_folders<'a>(scripts: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    scripts.map(|(name, script)| format!("mkdir -p {name}; (cd {name}; {script})\n")).collect()
}

fn diverged_cases(cases: &[Case]) -> Project {
    let [start, theirs, ours] =
        [1, 2, 3].map(|side| in_folders(cases.iter().map(|case| (case[0], case[side]))));
    diverged(&start, &theirs, &ours)
}

#[test]
fn changes_that_fit_together_are_merged_and_undone() {
    // Each is followed by a script that makes the result from nothing.
    #[rustfmt::skip]
    let cases: &[(Case, &str)] = &[
        (["text", "seq 9 > f", "sed -i s/1/a/ f", "sed -i s/9/b/ f"], "(echo a; seq 2 8; echo b) > f"),
        (["same", "seq 9 > f", "sed -i 's/1/a/; s/5/c/' f", "sed -i 's/5/c/; s/9/b/' f"], "seq 9 | tr 159 acb > f"),
        (["crlf", r"printf '%s\r\n' 1 2 3 > f", "sed -i s/1/a/ f", "sed -i s/3/b/ f"], r"printf '%s\r\n' a 2 b > f"),
        (["unended", r"printf '1\n2\n3' > f", "sed -i s/3/a/ f", "sed -i s/1/b/ f"], r"printf 'b\n2\na' > f"),
        (["latin", r"printf '1\n\351\n3\n' > f", "sed -i s/3/a/ f", "sed -i s/1/b/ f"], r"printf 'b\n\351\na\n' > f"),
        (["added", ":", "echo 1 > f; chmod 755 f", "echo 1 > f; chmod 600 f"], "echo 1 > f; chmod 700 f"),
        (["deleted", "echo 1 > f", "rm f", "rm f"], ":"),
        (["mode", "echo 1 > f", "chmod +x f", "echo 2 > f"], "echo 2 > f; chmod +x f"),
        (["binary", r"printf '\0' > f", r"printf '\0a' > f", "chmod 600 f"], r"printf '\0a' > f; chmod 600 f"),
        (["modes", "touch f; mkdir d", "chmod u+x f; chmod o= d", "chmod o= f; chmod g= d"], "touch f; chmod 740 f; mkdir -m 700 d"),
        (["kinds", "mkdir d; touch f l d/x", "rm -r ./*; mkdir f; touch f/x d; ln -s d l", ":"], "mkdir f; touch f/x d; ln -s d l"),
        (["replaced", "touch f g", "rm f g; mkdir f", "rm f g; mkdir g"], "mkdir f g"),
        (["kept", "mkdir -p d/e; touch d/e/x", "rm -r d", "touch d/e/mine"], "mkdir -p d/e; touch d/e/mine"),
        (["remade", "mkdir -p d/e; touch d/e/x", "touch d/e/new", "rm -r d"], "mkdir -p d/e; touch d/e/new"),
        (["moved", "mkdir d; touch d/x", "mv d e", "touch d/y"], "mkdir d e; touch d/y e/x"),
        (["locked", "mkdir d; touch d/x; chmod 555 d", "chmod 755 d; mv d/x d/y; chmod 555 d; mkdir n; touch n/z; chmod -R a-w n", ":"],
            "mkdir d n; touch d/y n/z; chmod 555 d; chmod -R a-w n"),
        (["names", "seq 9 > ./'-a b'", r"sed -i s/1/a/ ./-a*; touch $'n\nl' $'\377' 'é*' .wh.x", "sed -i s/9/b/ ./-a*"],
            r"seq 9 | tr 19 ab > ./'-a b'; touch $'n\nl' $'\377' 'é*' .wh.x"),
    ];
    let project = diverged_cases(&Vec::from_iter(cases.iter().map(|case| case.0)));
    let results = in_folders(cases.iter().map(|(case, result)| (case[0], *result)));
    let wanted =
        project.host(&format!("cp -a README.md src $OUTSIDE; cd $OUTSIDE\n{results}{FILES}"));
    let before = project.host(FILES);
    assert!(project.cli(&["fork", "apply", "a", "--dry-run"]).ok().contains("modified text/f"));
    assert_eq!(project.host(FILES), before);
    apply(&project, "a");
    assert_eq!(project.host(FILES), wanted);
    assert!(apply(&project, "a").contains("has all of the fork a already"));
    project.cli(&["undo"]).ok();
    assert_eq!(project.host(FILES), before);
}

#[test]
fn conflicts_are_named_and_change_nothing_unless_marked() {
    #[rustfmt::skip]
    let cases: &[Case] = &[
        ["added", ":", "echo a > f", "echo b > f"],
        ["binary", r"printf '\0' > f", r"printf '\0a' > f", r"printf '\0b' > f"],
        ["crlf", r"printf '1\r\n' > f", r"printf 'a\r\n' > f", r"printf 'b\r\n' > f"],
        ["deleted", "echo 1 > f", "rm f", "echo b > f"],
        ["edited", "echo 1 > f", "echo a > f", "mv f g"],
        ["filled", "mkdir f", "rmdir f; touch f", "touch f/mine"],
        ["heading", r"printf '1\n\nTitle\n==========\n' > f", "sed -i s/1/a/ f", "sed -i s/1/b/ f"],
        ["kinds", ":", "mkdir f; touch f/x", "echo b > f"],
        ["links", "ln -s 1 f", "ln -sf a f", "ln -sf b f"],
        ["moved", "echo 1 > f", "mv f g", "echo b > f"],
        ["redirected", "mkdir f", "touch f/x", "rmdir f; ln -s $OUTSIDE f"],
        ["rewritten", "seq 20000 > f", "seq 20000 | tac > f", "echo b >> f"],
        ["unended", "printf 1 > f", "printf a > f", "printf b > f"],
    ];
    let project = diverged_cases(cases);
    in_fork(&project, "a", "git commit -q --allow-empty -m theirs");
    let whole = format!("{FILES}; find . -type f -printf '%p %i %T@\\n' | sort; stockade log");
    let before = project.host(&whole);
    project
        .cli(&["fork", "apply", "a"])
        .refused(r#""added/f" (both changed the same lines), "binary/f""#);
    assert_eq!(answer(&project, &["apply", "a"])["error"]["code"], "conflict");
    let conflicts = json!(Vec::from_iter(cases.iter().map(|case| format!("{}/f", case[0]))));
    assert_eq!(answer(&project, &["apply", "a", "--dry-run"])["conflicts"], conflicts);
    assert_eq!(project.host(&whole), before);

    let before = project.host(FILES);
    let marked = project.cli(&["fork", "apply", "a", "--markers"]);
    assert!(marked.code == 1 && marked.out.contains("conflict in binary/f"), "{marked:#?}");
    let text = "<<<<<<< ours\nb\n=======\na\n>>>>>>> theirs\n";
    assert_eq!([project.read("added/f"), project.read("unended/f")], [text, text]);
    assert_eq!(project.read("crlf/f"), text.replace('\n', "\r\n"));
    assert_eq!(project.read("heading/f"), format!("{text}\nTitle\n==========\n"));
    assert_eq!(
        project.host("cat binary/f deleted/f kinds/f moved/?; ls $OUTSIDE"),
        "\0bb\nb\nb\n1\n"
    );
    // What got no markers is still to be applied.
    let left = answer(&project, &["apply", "a", "--dry-run"])["conflicts"].clone();
    assert_eq!(left.as_array().unwrap().len(), cases.len() - 4, "{left}");
    project.cli(&["fork", "drop", "a"]).refused("never applied");
    project.cli(&["undo"]).ok();
    assert_eq!(project.host(FILES), before);
}

#[test]
fn what_tools_wrote_on_both_sides_does_not_block() {
    let tools = |side: &str| {
        format!(
            r"mkdir -p .pytest_cache __pycache__ dist node_modules/{side} demo.egg-info
            for f in .pytest_cache/ids dist/app.js node_modules/.lock demo.egg-info/PKG test.log; do echo {side} > $f; done
            for f in __pycache__/m.pyc .coverage m.o; do printf '\0{side}' > $f; done; "
        )
    };
    let set_up = r"printf '%s\n' dist '*.log' '*.egg-info' > .gitignore; mkdir dist; touch dist/old.js
        printf '\0' > lib.so; git add lib.so";
    let theirs = tools("x") + "echo x > dist/old.js; echo two > src/a.txt";
    let project = diverged(set_up, &theirs, &(tools("y") + "rm dist/old.js"));
    assert!(apply(&project, "a").contains("left out node_modules"));
    assert_eq!(project.host("cat src/a.txt dist/*; ls node_modules"), "two\ny\ny\n");

    // A file that git tracks is somebody's work, whatever its name.
    in_fork(&project, "a", r"printf '\0x' > lib.so");
    project.host(r"printf '\0y' > lib.so");
    project.cli(&["fork", "apply", "a"]).refused("lib.so");
}

#[test]
fn make_rebuilds_from_both_sides_sources() {
    let set_up = r"printf 'build/all: a.o b.o\n\tmkdir -p build; cat $^ > $@\n%%.o: %%.c\n\tcp $< $@\n' > Makefile
        echo a | tee a.c > b.c";
    // The fork's outputs are younger than the user's edit, which they know nothing of.
    let project = diverged(set_up, "echo theirs > a.c", "echo ours > b.c");
    in_fork(&project, "a", "make");
    apply(&project, "a");
    assert_eq!(project.host("make -s; cat build/all"), "theirs\nours\n");
    in_fork(&project, "a", "echo again > a.c; touch -d 2001-01-01 a.c");
    apply(&project, "a");
    assert_eq!(project.host("make -s; cat build/all"), "again\nours\n");
    // What was built from an edit that the fork took back must not pass for fresh.
    in_fork(&project, "b", "echo abandoned > a.c; make; sleep 0.03; echo again > a.c");
    apply(&project, "b");
    assert_eq!(project.host("make -s; cat build/all"), "again\nours\n");
}

#[test]
fn virtualenv_that_a_fork_has_made_works_in_the_real_tree() {
    let project = Project::new();
    let script = "python3 -m venv --without-pip env; cd env/bin
        printf '#!%s\\nimport sys; print(sys.prefix)' $PWD/python > tool; chmod +x tool";
    in_fork(&project, "a", script);
    apply(&project, "a");
    in_fork(&project, "a", "touch env/bin/tool env/bin/activate");
    project.cli(&["fork", "drop", "a"]).ok();
    let places = project.host("env/bin/tool; . env/bin/activate; echo $VIRTUAL_ENV");
    assert_eq!(places, project.fill("$WS/env\n$WS/env\n"));
    in_fork(&project, "b", "test $(env/bin/tool) = $PWD/env");
}

#[test]
fn conflict_says_what_happened_on_each_side() {
    let project = diverged(":", "mv src lib", "echo ours > src/a.txt");
    let what = "the fork removed or moved it, and the real tree changed it";
    project.cli(&["fork", "apply", "a"]).refused(what);
    assert_eq!(answer(&project, &["apply", "a", "--markers"])["left_out"][0]["reason"], what);
}

#[test]
fn commits_that_got_a_branch_are_merged_as_the_output_says() {
    let commit = |name| format!("touch {name}; git add {name}; git commit -qm {name}");
    let project = diverged(":", &commit("theirs"), &commit("ours"));
    assert!(
        project.cli(&["fork", "diff", "a"]).ok().starts_with("The fork's refs/heads/main is at")
    );
    let printed = project.cli(&["fork", "apply", "a"]).ok();
    let advice = printed.split('`').nth(1).unwrap();
    project.host(&format!("{advice}; git add -A; git commit -qm merge; git branch -d fork-a"));
    assert_eq!(project.host("git status -s; git ls-files ours theirs"), "ours\ntheirs\n");
}

#[test]
fn what_related_forks_share_is_applied_once() {
    let project = diverged(":", "echo two > src/a.txt; touch scaffold", ":");
    for child in ["b", "c"] {
        project.cli(&["fork", "create", child, "--from", "a"]).ok();
    }
    in_fork(&project, "b", "touch b");
    in_fork(&project, "c", "echo three > src/a.txt; rm scaffold");
    apply(&project, "b");
    project.cli(&["fork", "drop", "a"]).ok();
    apply(&project, "c");
    assert_eq!(project.host("ls; cat src/a.txt"), "README.md\nb\nsrc\nthree\n");
}

#[test]
fn work_that_the_user_discarded_can_be_applied_again() {
    let project = diverged(":", "echo two > src/a.txt", ":");
    apply(&project, "a");
    project.host("git checkout -q .");
    apply(&project, "a");
    assert_eq!(project.read("src/a.txt"), "two\n");
}

#[test]
fn patch_of_repeated_lines_applies_with_git() {
    let project = diverged(r"printf '%s\n' x y y > f", r"printf '%s\n' y y y y y > f", ":");
    assert_eq!(project.host("stockade fork diff a --patch | git apply; cat f"), "y\n".repeat(5));
}
