use stockade_history::Reason;

use crate::fixture::{Project, brief, finish};

#[test]
fn no_secret_is_stored_even_when_its_folder_moves() {
    let setup = "git init -q; git remote add origin https://me:CANARY@example.com/x
        echo CANARY > .env; mkdir -p data/private; echo CANARY > data/private/a; echo PLAIN > b";
    let project = &mut Project::new(setup);
    project.hidden.push("data/private".into());
    project.record("mv data moved; mkdir new; echo CANARY > new/.env");
    project.record("true");
    assert!(project.store_holds("PLAIN"));
    assert!(!project.store_holds("CANARY"));
}

#[test]
fn a_file_that_becomes_hidden_leaves_the_store() {
    let mut project = Project::new("echo CANARY > a");
    project.record("true");
    assert!(project.store_holds("CANARY"));
    project.hidden.push("a".into());
    assert_eq!(brief(&project.record("true")), "");
    assert!(!project.store_holds("CANARY"));
}

#[test]
fn the_oldest_runs_and_their_content_are_collected() {
    let mut project = Project::new("echo VERSION0 > a");
    project.limits.runs = Some(2);
    (1..=4).for_each(|n| drop(project.record(&format!("echo VERSION{n} > a"))));
    assert_eq!(project.ids(), ["R04", "R03"]);
    assert!(!project.store_holds("VERSION1") && project.store_holds("VERSION2"));
    project.undo(Some("R03"), true).unwrap();
    assert_eq!(project.sh("cat a"), "VERSION2\n");
}

#[test]
fn the_store_stays_within_its_cap() {
    let project = &mut Project::new("");
    project.limits.bytes = 450_000;
    (0..8).for_each(|_| drop(project.record("head -c 100000 /dev/urandom > a")));
    assert_eq!(project.ids(), ["R08", "R07"]);
    project.sh("head -c 500000 /dev/urandom > b");
    assert_eq!(project.record("rm b").changes[0].left_out, Some(Reason::NoRoom));
}

#[test]
fn collecting_spares_what_another_recorder_needs() {
    let mut project = Project::new("echo 1 > a");
    project.limits.runs = Some(1);
    let long = project.begin();
    (2..6).for_each(|n| drop(project.record(&format!("echo {n} > a"))));
    finish(long);
    project.undo(None, false).unwrap();
    assert_eq!(project.sh("cat a"), "1\n");
}

#[test]
fn a_damaged_copy_stops_an_undo_before_it_changes_anything() {
    let project = Project::new("echo ORIGINAL > z");
    project.record("echo 2 > z; : > new");
    project.sh("sed -i s/ORIGINAL/TAMPERED/ ../state/history/2/runs/*");
    assert!(project.undo(None, false).unwrap_err().to_string().contains("damaged"));
    assert_eq!(project.sh("cat new z"), "2\n");
}

#[test]
fn the_report_is_kept_with_the_run() {
    let project = Project::new("");
    let summary = project.record(": > a");
    let history = &project.history;
    let run = history.find(None).unwrap();
    assert_eq!(
        (history.report(&run).unwrap(), history.span(&run).unwrap().summary()),
        ("{}".into(), summary)
    );
    assert!(history.find(Some("../R01")).is_err());
}

#[test]
fn a_hard_link_to_a_hidden_file_is_not_stored() {
    let setup =
        "mkdir private; echo CANARY > .env; echo CANARY > private/a; ln .env hl; ln private/a b";
    let project = &mut Project::new(setup);
    project.hidden.extend([".env", "private"].map(Into::into));
    assert_eq!(brief(&project.record("rm hl b")), "-b -hl");
    assert!(!project.store_holds("CANARY"));
}
