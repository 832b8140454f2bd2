//! Checkpoints, paths, patches and renames.

use super::{STATE, answer};
use crate::fixture::Project;

#[test]
fn every_run_since_a_checkpoint_or_a_run_is_one_step() {
    let project = Project::new();
    project.cli(&["checkpoint", "the start"]).ok();
    assert!(project.cli(&["undo", "--to", "the start"]).ok().contains("nothing to change"));
    let start = project.host(STATE);
    let first = project.report(&[], "echo 2 > src/a.txt; git commit -qam two")["id"].take();
    let middle = project.host(STATE);
    for script in ["mv src lib", "echo 3 >> lib/a.txt; git add -A", "rm -r lib README.md"] {
        project.run(&[], script).ok();
    }
    let end = project.host(STATE);
    for (arguments, expected) in [
        (&["undo", "--to", first.as_str().unwrap()][..], &middle),
        (&["undo"], &end),
        (&["undo", "--to", "the start"], &start),
    ] {
        project.cli(arguments).ok();
        assert_eq!(project.host(STATE), *expected, "{arguments:?}");
    }
    project.cli(&["undo", "--to", "other"]).refused("no checkpoint");
    project.cli(&["checkpoint", "two\nlines"]).refused("one line");
    assert_eq!(answer(&project, &["checkpoint"])[0]["name"], "the start");
    project.cli(&["checkpoint", "--remove", "the start"]).ok();
    assert_eq!(answer(&project, &["checkpoint"]), serde_json::json!([]));
}

#[test]
fn an_edit_of_the_users_between_two_runs_is_a_conflict() {
    let project = Project::new();
    project.host(
        "stockade checkpoint start; stockade run -c 'echo 1 >> README.md'; echo mine | tee mine >> README.md
        stockade run -c 'echo 2 >> README.md; rm src/a.txt'",
    );
    project.cli(&["undo", "--to", "start"]).refused("README.md");
    project.cli(&["undo", "--to", "start", "--partial"]).ok();
    assert_eq!(project.host("cat README.md mine src/a.txt"), "# demo\n1\nmine\n2\nmine\none\n");
}

#[test]
fn paths_start_at_the_current_folder_and_bring_their_origin_back() {
    let project = Project::new();
    project.host("mkdir -p d/e; echo 1 > d/e/f");
    let id =
        project.report(&[], "rm -r d; mv README.md src/moved; echo 2 > src/a.txt")["id"].take();
    let undo = format!("cd src; stockade undo {} --", id.as_str().unwrap());
    project.try_host(&format!("{undo} nothing")).refused("src/nothing");
    project.host(&format!("{undo} moved ../d/e/f"));
    assert_eq!(project.host("cat README.md d/e/f src/*"), "# demo\n1\n2\n");
    project.host(&format!("{undo} .."));
    assert_eq!(project.read("src/a.txt"), "one\n");
}

#[test]
fn a_patch_applies_with_binary_files_renames_and_odd_text() {
    let project = Project::new();
    project.host(
        "head -c 99 /dev/urandom | tee old.bin > gone.bin; seq 50 > long; ln -s long link; printf 'a\\r\\n' > crlf
        cp -a . $OUTSIDE/copy; stockade checkpoint start",
    );
    for script in [
        "head -c 2M /dev/urandom > new.bin; echo x >> old.bin; rm gone.bin; mv src/a.txt 'src/b c'",
        "mv long longer; printf 'caf\\351\\n' > latin; printf '\\033[1m' > $'n\\tw'; : > empty",
        "echo 51 >> longer; chmod +x README.md; rm link; echo file > link; printf 'b\\r\\nc' >> crlf",
    ] {
        project.run(&[], script).ok();
    }
    let patch = project.cli(&["diff", "--since", "start", "--patch"]).ok();
    assert!(patch.contains("rename from long\nrename to longer\n") && !patch.contains('\x1b'));
    std::fs::write(project.outside.join("patch"), patch).unwrap();
    project.host(
        "cd $OUTSIDE/copy; git apply ../patch 2>&-; diff -r -x .git . $WS; test -x README.md",
    );
}

#[test]
fn a_patch_that_lacks_a_file_says_so() {
    let project = Project::new();
    project.run(&[], "echo A=1 > .env; echo 2 > src/a.txt").ok();
    let done = project.cli(&["diff", "--patch"]);
    assert!(
        done.code == 1 && done.err.contains("lacks .env") && done.out.contains("+2"),
        "{done:?}"
    );
}

#[test]
fn a_rename_is_shown_as_one() {
    let project = Project::new();
    project.run(&[], "mv src/a.txt b.txt; cp README.md other.md; rm README.md").ok();
    let diff = project.cli(&["diff"]).ok();
    assert!(diff.matches("rename from").count() == 2 && !diff.contains("@@"), "{diff}");
}
