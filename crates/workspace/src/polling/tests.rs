use std::fs;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use super::Watch;
use super::lookout::Lookout;
use crate::{Guard, Scope};

#[test]
fn a_plant_is_taken_while_the_command_runs() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let (workspace, state) = (root.join("ws"), root.join("state"));
    let plant = workspace.join("new/.mcp.json");
    fs::create_dir(&workspace).unwrap();
    let scope = Scope {
        workspace,
        writable: true,
        register: state.join("hidden"),
        state,
        ..Scope::default()
    };
    let (mut guard, mut watch) = (Guard::prepare(&scope).unwrap(), Watch::new().unwrap());
    guard.arm().unwrap();
    let mut serve = || {
        poll(&mut [PollFd::new(&watch, PollFlags::IN)], None).unwrap();
        watch.on_events(&mut guard.run, &mut |_| panic!("nothing is masked again")).unwrap();
    };
    serve();
    fs::create_dir(plant.parent().unwrap()).unwrap();
    fs::write(&plant, "{}").unwrap();
    let start = Instant::now();
    while plant.exists() {
        assert!(start.elapsed() < Duration::from_secs(60), "the watch never acted");
        serve();
    }
    assert_eq!(guard.finish(&[]).unwrap().len(), 1);
}

#[test]
fn the_lookout_never_vouches_for_a_spare() {
    let lookout = Lookout::default();
    assert_ne!(lookout.tally().notable, lookout.tally().notable);
}
