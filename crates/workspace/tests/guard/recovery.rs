use stockade_workspace::recover;

use crate::fixture::{Fixture, NOTHING};

#[test]
fn the_next_run_finishes_a_killed_one() {
    let fixture = Fixture::new("echo mine > .envrc; commit");
    let killed = fixture.begin();
    fixture
        .sh("echo new | tee .envrc > .mcp.json; git init -q sub; git -C sub config core.pager x");
    drop(killed);
    fixture.sh("git config core.editor vi");
    assert_eq!(fixture.run(""), [".envrc", ".mcp.json", "core.pager"]);
    assert_eq!(fixture.sh("cat .envrc; git config core.editor"), "mine\nvi");
    assert_eq!(recover(&fixture.scope.state).unwrap(), []);
}

#[test]
fn a_run_in_progress_is_left_alone_and_its_plants_are_not_trusted() {
    let fixture = Fixture::new("echo mine > .envrc; commit");
    let first = fixture.begin();
    let plant =
        "echo new | tee .envrc > .mcp.json; git init -q sub; git -C sub config core.pager x";
    fixture.sh(plant);
    let second = fixture.begin();
    fixture.sh("test -e .mcp.json");
    for guard in [first, second] {
        assert_eq!(
            fixture.targets(guard.finish(&[]).unwrap()),
            [".envrc", ".mcp.json", "core.pager"]
        );
        assert_eq!(fixture.sh("cat .envrc"), "mine");
        fixture.sh(plant);
    }
}

#[test]
fn what_the_user_writes_between_runs_is_trusted() {
    let fixture = Fixture::new("");
    fixture.run("");
    fixture.sh("echo mine > .mcp.json");
    assert_eq!(fixture.run(""), NOTHING);
}

#[test]
fn a_run_that_can_write_nowhere_takes_nothing() {
    let mut fixture = Fixture::new("");
    fixture.scope.writable = false;
    assert_eq!(fixture.run_beside("", "echo mine > .mcp.json"), NOTHING);
}
