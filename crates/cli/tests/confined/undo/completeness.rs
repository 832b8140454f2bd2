//! An undo is whole, or it says no first.

use super::{STATE, answer, is_undone};
use crate::fixture::{Project, is_basic};

#[test]
fn a_collection_of_gits_is_undone_whatever_the_size_of_its_packs() {
    let project = Project::new();
    project.host("head -c 3M /dev/urandom > big; git add big; git commit -qm big; git gc -q");
    project.host("git commit -q --allow-empty -m loose");
    is_undone(&project, &["--history-file-size", "1MiB"], "git gc -q", STATE);
}

#[test]
fn dependencies_and_large_files_come_back() {
    let project = Project::new();
    project.host(
        "mkdir -p node_modules/p .venv/site-packages/a-1.dist-info; head -c 3M /dev/urandom > big
        for i in {1..80}; do echo $i > node_modules/p/$i; done; echo 1 > .venv/site-packages/a.py",
    );
    for script in [
        "rm -r node_modules big",
        "echo small > big",
        "cd .venv/site-packages; mv a-1.dist-info '~a'; mv a.py $TMPDIR; echo 2 > a.py; mkdir a-2.dist-info; rmdir '~a'",
        "mv node_modules old; mkdir node_modules; mv old/p node_modules/q; rmdir old; echo >> node_modules/q/1",
    ] {
        is_undone(&project, &["--history-file-size", "1MiB"], script, STATE);
    }
}

#[test]
fn a_file_that_cannot_come_back_stops_the_undo() {
    for (flags, script, why) in [
        (["--history-size", "100KiB"], "rm big", "no room"),
        (["--history-file-size", "100KiB"], "echo x >> big", "size limit"),
        (["--allow-write", ".env"], "echo B=2 > .env", "secret"),
    ] {
        let project = Project::new();
        project.host("head -c 200K /dev/urandom > big; echo A=1 > .env");
        let done = project.run(&flags, &format!("{script}; touch other"));
        assert!(done.err.contains("can't be undone") && done.err.contains(why), "{done:?}");
        project.cli(&["undo", "--force"]).refused(why);
        assert!(project.has("other"));
        assert_eq!(project.cli(&["undo", "--partial"]).code, 1);
        assert!(!project.has("other"));
    }
}

#[test]
fn a_large_file_that_is_only_opened_is_no_change() {
    let project = Project::new();
    project.host("head -c 200K /dev/urandom > big");
    is_undone(&project, &["--history-file-size", "100KiB"], ": >> big; touch other", STATE);
    is_undone(&project, &["--history-file-size", "100KiB"], ": >> big; rm big", STATE);
}

#[test]
fn a_linked_work_trees_git_folder_and_write_grants_are_recorded() {
    let project = Project::new();
    project.host(
        "git commit -q --allow-empty -m two; git branch spare; git worktree add -q ../linked",
    );
    project.write("$OUTSIDE/data", "1\n");
    let state = format!(
        "cd ..; for folder in project linked documents; do (cd $folder; {STATE}); done; ls"
    );
    let flags =
        ["-w", "../linked", "--allow-write", "$OUTSIDE", "--allow-write", "$ROOT/home/new/deep"];
    for script in [
        "git reset -q --hard HEAD~; git branch -qD spare",
        "rm -rf $WS/.git/objects/*",
        "echo 2 >> $OUTSIDE/data; cp README.md $OUTSIDE; mkdir -p ~/new/deep/er",
    ] {
        let before = project.host(&state);
        project.run(&flags, script).ok();
        assert_ne!(project.host(&state), before);
        project.cli(&["undo", "-w", "../linked"]).ok();
        assert_eq!(project.host(&state), before, "{script}");
    }
}

#[test]
fn attributes_holes_and_hard_links_come_back() {
    let project = Project::new();
    project.host(
        "truncate -s 64M sparse; echo end >> sparse; mkdir d; echo 1 > d/a; ln d/a d/b; ln d/a c; echo 1 > tagged
        python3 -c \"import os; [os.setxattr(name, 'user.tag', b'1') for name in ['tagged', 'd']]\"",
    );
    let state = "stat -c '%n %h %s %b' sparse c d/*; cat c d/*; cksum sparse
        python3 -c \"import os; print([os.getxattr(it, key) for it in ['tagged', 'd'] for key in os.listxattr(it)])\"";
    let state = format!("exec 2>&1; {{ {state}; }} || :");
    for script in [
        "rm -r sparse d tagged",
        "rm -r d c",
        "echo 2 >> c; echo 2 > sparse",
        "echo 2 >> c; rm c",
        "sed -i s/1/2/ c tagged",
        "python3 -c \"import os; os.removexattr('tagged', 'user.tag'); os.setxattr('d', 'user.tag', b'2')\"",
    ] {
        is_undone(&project, &[], script, &state);
    }
}

#[test]
fn a_moved_folder_goes_back_with_its_secret_and_is_not_copied() {
    let project = Project::new();
    // Basic isolation doesn't let a secret's folder move.
    let secret = if is_basic() { ".env" } else { "d/.env" };
    project
        .host(&format!("mkdir -p d/e; echo CANARY > {secret}; head -c 3M /dev/urandom > d/e/big"));
    is_undone(&project, &[], "mv d moved", STATE);
    is_undone(&project, &[], "mv d moved; touch moved/new; chmod 500 moved/e", STATE);
    assert_eq!(project.host("! grep -rl CANARY ~/.local/state; find ~/.local/state -size +1M"), "");
}

#[test]
fn locking_a_folder_or_setting_times_hides_nothing() {
    let project = Project::new();
    for script in [
        "echo 2 > src/a.txt; touch src/new; chmod 0 src",
        "touch -r src/a.txt stamp; echo two > src/a.txt; touch -r stamp src/a.txt; rm stamp",
        "mkdir node_modules; for i in {1..99}; do echo > node_modules/$i; done; touch -c -h -d 1985-10-26 node_modules/*",
        "umask 777; rm README.md; echo 2 > src/a.txt",
        "python3 -c \"import mmap; f = open('src/a.txt', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); m[0] = 50\"",
    ] {
        is_undone(&project, &[], script, &format!("exec 2>&1; {STATE} || :"));
    }
}

#[test]
fn a_restored_object_file_does_not_pass_for_fresh() {
    let project = Project::new();
    project.host("echo old > a.o; touch -d 2020-01-01 a.o a.c; touch -d 2021-01-01 a.c");
    project.run(&[], "echo new > a.o; echo 2 > src/a.txt; touch built").ok();
    project.host("touch -d '1 second ago' stamp");
    project.cli(&["undo"]).ok();
    project.host("test a.o -ot a.c; test src/a.txt -nt stamp");
}

#[test]
fn a_secret_that_the_user_edited_after_the_run_is_never_removed() {
    let project = Project::new();
    project.run(&[], "echo A=1 > .env").ok();
    project.host("echo B=mine >> .env");
    assert_eq!(answer(&project, &["undo", "--force"])["error"]["code"], "conflict");
    assert!(project.read(".env").contains("mine"));
}

#[test]
fn what_was_built_gets_its_old_time_back_and_a_source_does_not() {
    let project = Project::new();
    let files = "program a.o build/a vendor/a.c a.c";
    project.host(&format!("mkdir build vendor; cp /bin/true program; touch -d 2001-01-01 {files}"));
    project.run(&[], &format!("rm {files}")).ok();
    project.cli(&["undo"]).ok();
    assert_eq!(project.host(&format!("find {files} -mtime +99")), "program\na.o\nbuild/a\n");
}

#[test]
fn a_rename_that_fails_leaves_no_trace_in_the_record() {
    let project = Project::new();
    project.host("mkdir new; echo new > new/a.txt");
    project
        .run(&[], "mv -T new src || { rm src/a.txt; false; }")
        .fails_with_one_of(&["Directory not empty", "File exists"]);
    project.cli(&["undo"]).ok();
    assert_eq!(project.read("src/a.txt"), "one\n");
}

#[test]
fn setting_the_times_of_a_moved_file_is_no_conflict() {
    let project = Project::new();
    project.run(&[], "mv README.md b; chmod +x src/a.txt; touch -cd 2001-01-01 b src/a.txt").ok();
    project.cli(&["undo"]).ok();
    assert_eq!(project.host("git status --short"), "");
}
