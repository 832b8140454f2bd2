//! Wrapped agents and named sessions in `stockade sessions`.

use serde_json::Value;

use super::api_server::{ApiServer, with_api};
use super::questions::{PAUSE, Run, wait_for_pause};
use crate::fixture::{Project, eventually};

fn listed(project: &Project) -> Vec<Value> {
    serde_json::from_str(&project.cli(&["sessions", "--json"]).ok()).unwrap()
}

#[test]
fn wrapped_agent_is_listed_with_its_denials_until_it_ends() {
    let (project, api) = (Project::new(), ApiServer::start());
    let run =
        Run::start(&project, &["--agent", "claude"], &format!("! {0}; {PAUSE}; {0}", api.fetch));
    wait_for_pause(&project);
    let line = format!("stockade allow host {}", api.host);
    eventually("its denial is shown", || project.cli(&["sessions"]).ok().contains(&line));
    let [agent] = &listed(&project)[..] else { panic!("not one is listed") };
    assert_eq!([&agent["kind"], &agent["name"]], ["agent", "claude"]);
    assert_eq!(agent["denials"][0]["allow"], line);
    project.host(&line);
    assert!(!project.cli(&["sessions"]).ok().contains(&line));
    project.write("go", "");
    assert_eq!(run.output(), "hello");
    assert!(listed(&project).is_empty());

    let killed = project.start(&["--agent", "claude", "--no-record"], "touch ready; sleep 100");
    eventually("it is listed", || listed(&project).len() == 1);
    drop(killed);
    assert!(listed(&project).is_empty());
}

#[test]
fn named_session_is_listed_between_its_calls_and_follows_grants() {
    let (project, api) = (Project::new(), ApiServer::start());
    let flags = with_api(&["--session", "one"]);
    assert_ne!(project.run(&flags, &api.fetch).code, 0);
    assert_eq!(project.host("find ~/.local/state -name '*.db'"), "");
    let [session] = &listed(&project)[..] else { panic!("not one is listed") };
    assert_eq!([&session["kind"], &session["name"]], ["named", "one"]);
    assert_eq!(session["denials"][0]["target"], api.host);

    let run =
        Run::start(&project, &flags[2..], &format!("{PAUSE}; {0}; {PAUSE}; ! {0}", api.fetch));
    wait_for_pause(&project);
    project.cli(&["allow", "host", &api.host]).ok();
    assert_eq!(project.run(&flags, &api.fetch).ok(), "hello");
    project.write("go", "");
    wait_for_pause(&project);
    project.cli(&["allow", "--remove", "host", &api.host]).ok();
    project.write("go", "");
    assert_eq!(run.output(), "hello");

    project.run(&["--session", "one", "--idle", "10ms"], "true").ok();
    eventually("it has left the list", || listed(&project).is_empty());
}
