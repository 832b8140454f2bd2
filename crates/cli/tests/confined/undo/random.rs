//! Two runs and the host make random changes at once, each in a folder of its own.

use super::{STATE, answer, paths, resume, start_paused};
use crate::fixture::{Project, repeats};

const CHANGES: &str = r#"
import os, random, shutil, sys, threading
os.chdir(sys.argv[1])
def change(random):
    def path():
        path = random.choice("abcd")
        while os.path.isdir(path) and not os.path.islink(path) and random.random() < 0.7:
            path += "/" + random.choice("abcd")
        return path
    def write(mode):
        with open(os.open(one, mode | os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW), "wb") as file:
            file.write(random.randbytes(random.choice([0, 1, 100, 70000])))
    for _ in range(60):
        one, other = path(), path()
        try:
            random.choice([
                lambda: os.mkdir(one), lambda: os.mkdir(one), lambda: os.rename(one, other),
                lambda: os.remove(one), lambda: shutil.rmtree(one), lambda: os.symlink("none", one),
                lambda: os.link(one, other), lambda: os.chmod(one, random.choice([0o700, 0o755])),
                lambda: write(os.O_TRUNC), lambda: write(os.O_APPEND), lambda: write(0),
                lambda: os.truncate(one, 3), lambda: os.utime(one, (1, 1), follow_symlinks=False),
            ])()
        except OSError:
            pass
threads = [threading.Thread(target=change, args=[random.Random(f"{sys.argv} {n}")]) for n in range(2)]
[thread.start() for thread in threads]
"#;

#[test]
fn overlapping_runs_are_undone_exactly_and_the_hosts_changes_stay() {
    for seed in 0..repeats("STOCKADE_TEST_SEEDS", 3) {
        let project = Project::new();
        project.write("changes.py", CHANGES);
        project.host(&format!(
            "for name in one two host; do mkdir $name; python3 changes.py $name {seed}; done"
        ));
        let state = |name: &str| project.host(&format!("cd {name}; {STATE}"));
        let before = ["one", "two"].map(state);
        let script = |name: &str| {
            format!("pause; touch {name}/mark; python3 changes.py {name} {seed} again")
        };
        let runs = ["one", "two"].map(|name| start_paused(&project, "go", &script(name)));
        project.host(&format!("touch $OUTSIDE/go; python3 changes.py host {seed} again"));
        runs.into_iter().for_each(|run| resume(&project, "go", run));
        let hosts = state("host");
        for run in answer(&project, &["log"]).as_array().unwrap() {
            let changed = paths(&run["changes"]);
            assert!(
                changed.iter().all(|path| path[..3] == changed[0][..3]),
                "seed {seed}: {changed:?}"
            );
            project.cli(&["undo", run["id"].as_str().unwrap()]).ok();
        }
        assert_eq!((["one", "two"].map(state), state("host")), (before, hosts), "seed {seed}");
    }
}
