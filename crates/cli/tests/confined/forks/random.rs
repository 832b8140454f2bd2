//! The same random changes are made in forks and in plain copies, which must then agree.

use super::{FILES, in_fork};
use crate::fixture::{Project, repeats};

/// Changes the folder that its first argument names. The others are the seed.
const CHANGES: &str = r#"
import os, random, shutil, sys
os.chdir(sys.argv[1])
random.seed(str(sys.argv[2:]))
def path():
    path = random.choice("abcd")
    while os.path.isdir(path) and not os.path.islink(path) and random.random() < 0.75:
        path += "/" + random.choice("abcd")
    return path
def write(path, mode=os.O_TRUNC):
    with open(os.open(path, mode | os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644), "wb") as file:
        file.write(random.choice([b"", b"\0", b"line\n", b"crlf\r\n", b"unended"]) * random.randint(1, 9))
def remove(path):
    shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)
def fill(path):
    os.mkdir(path)
    write(path + "/" + random.choice("abcd"))
for _ in range(int(sys.argv[-1])):
    one, other = path(), path()
    try:
        random.choice([
            lambda: write(one), lambda: write(one), lambda: write(one, os.O_APPEND),
            lambda: os.mkdir(one), lambda: fill(one), lambda: fill(one), lambda: os.remove(one),
            lambda: os.rename(one, other), lambda: os.rename(one, other), lambda: remove(one),
            lambda: os.symlink(random.choice(["none", "other"]), one),
            lambda: os.chmod(one, random.choice([0o700, 0o750, 0o755])),
            lambda: (remove(one), fill(one)), lambda: (remove(one), write(one)),
        ])()
    except OSError:
        pass
"#;

/// What a patch can carry: files and symlinks, and whether a file is executable.
const PATCHED: &str =
    "find . -name .git -prune -o -type l -printf '%p %l\\n' -o -type f -perm -100 -print | sort
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r cksum";

struct Trial {
    project: Project,
    seed: usize,
    steps: usize,
}

impl Trial {
    /// The script of the next changes to a folder.
    fn changes(&mut self, folder: &str, count: usize) -> String {
        self.steps += 1;
        format!("python3 -IS changes.py {folder} {} {} {count}", self.seed, self.steps)
    }

    fn of_copy(&self, name: &str, script: &str) -> String {
        self.project.host(&format!("cd $OUTSIDE/{name}; {script}"))
    }

    #[track_caller]
    fn compare(&self, name: &str) {
        let (seed, step) = (self.seed, self.steps);
        let files = in_fork(&self.project, name, FILES);
        assert_eq!(files, self.of_copy(name, FILES), "seed {seed}, step {step}, fork {name}");
    }

    #[track_caller]
    fn fork(&self, name: &str, from: Option<&str>) {
        let (option, source) = match from {
            Some(from) => (format!("--from {from}"), format!("$OUTSIDE/{from}")),
            None => (String::new(), ".".into()),
        };
        self.project
            .host(&format!("stockade fork create {name} {option}; cp -a {source} $OUTSIDE/{name}"));
        self.compare(name);
    }

    /// Changes a fork and its copy alike.
    #[track_caller]
    fn work(&mut self, name: &str) {
        let script = self.changes("theirs", 25);
        in_fork(&self.project, name, &script);
        self.of_copy(name, &script);
        self.compare(name);
    }

    /// Applies a fork, whose copy has all that the real tree should but for the user's folder.
    #[track_caller]
    fn apply(&mut self, name: &str) {
        let edits = self.changes("ours", 15);
        let (project, seed) = (&self.project, self.seed);
        let before = project.host(&format!("{edits}; {FILES}"));
        let wanted = project.host(&format!(
            "rm -rf $OUTSIDE/wanted; cp -a $OUTSIDE/{name} $OUTSIDE/wanted; cd $OUTSIDE/wanted
            rm -r ours; cp -a $WS/ours .; {FILES}"
        ));
        let apply = format!("stockade fork apply {name} >&2; {FILES}");
        project.cli(&["checkpoint", "before"]).ok();
        assert_eq!(project.host(&apply), wanted, "seed {seed}");
        project.cli(&["undo", "--to", "before"]).ok();
        assert_eq!(project.host(FILES), before, "seed {seed}");
        assert_eq!(project.host(&apply), wanted, "seed {seed}");
    }
}

#[test]
fn forks_and_apply_agree_with_plain_copies() {
    for seed in repeats("STOCKADE_TEST_FIRST_SEED", 0)..repeats("STOCKADE_TEST_SEEDS", 1) {
        println!("seed {seed}");
        let mut trial = Trial { project: Project::new(), seed, steps: 0 };
        trial.project.write("changes.py", CHANGES);
        let start = [trial.changes("theirs", 60), trial.changes("ours", 30)].join("; ");
        trial.project.host(&format!("mkdir theirs ours; {start}; cp -a . $OUTSIDE/start"));
        trial.fork("a", None);
        trial.work("a");

        // Separate runs are undone together.
        trial.project.cli(&["checkpoint", "--fork", "a", "here"]).ok();
        for _ in 0..2 {
            let script = trial.changes("theirs", 25);
            in_fork(&trial.project, "a", &script);
        }
        trial.project.cli(&["undo", "--fork", "a", "--to", "here"]).ok();
        trial.compare("a");

        trial.fork("b", Some("a"));
        trial.work("a");
        trial.work("b");
        let patched = trial.project.host(&format!(
            "stockade fork diff b --patch > $OUTSIDE/patch; cd $OUTSIDE/start
            find . -name .git -prune -o -type d -empty -print0 | xargs -0r rmdir -p --ignore-fail-on-non-empty 2> /dev/null || :
            git apply --allow-empty --whitespace=nowarn ../patch; {PATCHED}"
        ));
        assert_eq!(patched, trial.of_copy("b", PATCHED), "seed {seed}");

        trial.apply("b");
        trial.work("b");
        trial.apply("b");
        // Neither applies nor the user's edits show in a fork, and a later fork has them all.
        trial.compare("a");
        trial.fork("c", None);
        trial.project.cli(&["fork", "drop", "b"]).ok();
        trial.work("c");
        trial.apply("c");
    }
}
