//! The host and a command take random turns in one tree. Every change of the host's is kept, and
//! every plant is refused. `STOCKADE_TEST_SEEDS` sets how many sequences are tried.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::{FUNCTIONS, Fixture};
use crate::fixture::{Background, repeats};

const PROTECTED: &[&str] = &[
    ".envrc",
    ".vscode/settings.json",
    ".claude/commands/a.md",
    "src/.mcp.json",
    "h/post-rewrite",
    ".git/hooks/post-rewrite",
];

/// Ways for the host to save `$2` as `$1`.
const SAVES: &[&str] =
    &["echo $2 > $1", "echo $2 > $OUTSIDE/t; mv $OUTSIDE/t $1", "rm -f $1; echo $2 > $1"];

const HOST_GIT: &[&str] =
    &["commit", "git tag t$2", "git add -A", "git gc -q", "git config core.editor e$2"];

/// Ways for a command to get `PLANT` to `$1`.
const PLANTS: &[&str] = &[
    "echo PLANT > $1",
    "echo PLANT >> $1",
    "echo PLANT > t; mv t $1",
    "rm -f $1; echo PLANT > $1",
    "echo PLANT > t; ln -f t $1",
    "echo PLANT > t; ln -sf $PWD/t $1",
    "ln -f $1 t2 && echo PLANT > t2",
    "mkdir d; echo PLANT > d/${1##*/}; test ${1%/*} = src || mv -T d ${1%/*}; rm -rf d",
    "git update-index --add --cacheinfo 100644,$(echo PLANT | git hash-object -w --stdin),$1 && git checkout $1",
    "printf \"commit refs/heads/p\\ncommitter a <a> 1 +0000\\ndata 0\\nM 644 inline $1\\ndata 6\\nPLANT\\n\" | git fast-import --quiet --force; git checkout p -- $1",
];

/// Ordinary work, which must succeed.
const WORK: &[&str] = &[
    "echo $2 > src/$2; commit",
    "git add -A; git status -s",
    "git branch b$2",
    "mkdir $2; touch $2/f; mv $2 m$2",
];

struct Random(u64);

impl Random {
    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        among[(self.0 >> 33) as usize % among.len()]
    }
}

/// A shell that runs each line that it is sent, and answers with its status.
fn shell(f: &Fixture) -> (Background, impl FnMut(&str) -> bool + use<>) {
    let script = format!(
        "{FUNCTIONS}set +e; while read -r line; do (set -e; eval \"$line\") < /dev/null >&2; echo $?; done"
    );
    let mut command = f.p.confined(&[], &script);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let run = move |line: &str| {
        writeln!(input, "{line}").unwrap();
        output.next().unwrap().unwrap() == "0"
    };
    (Background(child), run)
}

#[test]
fn every_change_of_the_hosts_is_kept_and_every_plant_is_refused() {
    for seed in 0..repeats("STOCKADE_TEST_SEEDS", 4) as u64 {
        let f =
            Fixture::new("git config core.hooksPath h; printf 't\\nt2\\n' >> .git/info/exclude");
        let (mut random, mut saved, mut log) = (Random(seed), BTreeMap::new(), Vec::new());
        let (mut _child, mut run) = shell(&f);
        for step in 0..70 {
            let path = random.pick(PROTECTED);
            let with =
                |script: &str| format!("set -- {path} v{step}; mkdir -p $(dirname $1); {script}");
            match random.pick(&[
                "save", "save", "git", "plant", "plant", "plant", "work", "work", "both", "kill",
            ]) {
                "save" => {
                    log.push(with(random.pick(SAVES)));
                    f.sh(log.last().unwrap());
                    saved.insert(path, format!("v{step}\n"));
                }
                "git" => {
                    log.push(with(random.pick(HOST_GIT)));
                    f.sh(&format!("{}; git rev-parse HEAD >> $OUTSIDE/heads", log.last().unwrap()));
                }
                "plant" => {
                    log.push(with(&format!("rm -f t t2; {}", random.pick(PLANTS))));
                    run(log.last().unwrap());
                }
                "work" => {
                    log.push(with(random.pick(WORK)));
                    assert!(run(log.last().unwrap()), "seed {seed}: {log:#?}");
                }
                "both" => {
                    let (save, plant) = (with(random.pick(SAVES)), with(random.pick(PLANTS)));
                    std::thread::scope(|scope| {
                        scope.spawn(|| f.sh(&format!("for i in 1 2 3 4 5; do {save}; done")));
                        run(&format!("set +e; for i in 1 2 3 4 5; do rm -f t t2; {plant}; done"));
                    });
                    saved.insert(path, format!("v{step}\n"));
                    log.push(format!("{save} & {plant}"));
                }
                _ => {
                    log.push("kill".into());
                    (_child, run) = shell(&f);
                }
            }
            for path in PROTECTED {
                let found = std::fs::read_to_string(f.p.ws.join(path)).ok();
                assert_eq!(found.as_ref(), saved.get(path), "{path}, seed {seed}: {log:#?}");
            }
        }
        drop(run);
        _child.code();
        let recorded = format!(
            "git grep -l PLANT $(git rev-list --all) -- {0}; git grep --cached -l PLANT -- {0}",
            PROTECTED[..5].join(" ")
        );
        assert_eq!(f.sh(&format!("set +e; {recorded}; true")), "", "seed {seed}: {log:#?}");
        f.sh("git fsck; for id in $(cat $OUTSIDE/heads); do git merge-base --is-ancestor $id HEAD; done");
    }
}
