//! The library inside a host with threads, memory and an async runtime of its own.

use std::fs;
use std::time::Duration;

use stockade::{Command, ErrorCode, Sandbox, Status};
use tempfile::TempDir;

fn project() -> (TempDir, Sandbox) {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("ws")).unwrap();
    let sandbox =
        Sandbox::new().workspace(root.path().join("ws")).state_folder(root.path().join("state"));
    (root, sandbox)
}

#[test]
fn many_threads_get_their_own_results() {
    let (_root, sandbox) = project();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let sandbox = &sandbox;
            scope.spawn(move || {
                for run in 0..20 {
                    let command = Command::shell("cat; echo -n $RUN")
                        .stdin(thread.to_string())
                        .env("RUN", format!("-{run}"));
                    assert_eq!(
                        sandbox.run(&command).unwrap().stdout.text,
                        format!("{thread}-{run}")
                    );
                }
            });
        }
    });
}

#[test]
fn stdin_is_empty_unless_given() {
    let (_root, sandbox) = project();
    assert_eq!(sandbox.run(&Command::new(["wc", "-c"])).unwrap().stdout.text, "0\n");
    assert_eq!(
        sandbox.run(&Command::new(["wc", "-c"]).stdin(vec![0; 3 << 20])).unwrap().stdout.text,
        "3145728\n"
    );
}

#[test]
fn hosts_memory_is_not_counted_as_the_commands() {
    let (_root, sandbox) = project();
    let held = std::hint::black_box(vec![1u8; 300 << 20]);
    let report = sandbox.memory(64 << 20).run(&Command::new(["sleep", "0.2"])).unwrap();
    assert_eq!(report.status, Status::Exited);
    assert!((1..64 << 20).contains(&report.usage.peak_memory_bytes), "{report:?}");
    drop(held);
}

#[test]
fn bad_commands_are_errors() {
    let (_root, sandbox) = project();
    assert_eq!(sandbox.run(&Command::new([""; 0])).unwrap_err().code, ErrorCode::InvalidInput);
    assert!(sandbox.run(&Command::shell("a\0b")).unwrap_err().message.contains("NUL"));
}

#[tokio::test]
async fn async_runs_overlap() {
    let (_root, sandbox) = project();
    let meet = |own, other| {
        sandbox.run_async(&Command::shell(format!(
            "touch {own}; until test -e {other}; do sleep 0.01; done"
        )))
    };
    let (first, second) = tokio::join!(meet("a", "b"), meet("b", "a"));
    assert_eq!((first.unwrap().exit_code, second.unwrap().exit_code), (0, 0));
}

#[tokio::test]
async fn dropping_the_future_ends_the_command() {
    let (root, sandbox) = project();
    let appears = async |name: &str| {
        let wait = async {
            while !root.path().join("ws").join(name).exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap();
    };
    let run = tokio::spawn(
        sandbox
            .run_async(&Command::shell("trap 'touch ended' TERM; touch ready; sleep 600 & wait")),
    );
    appears("ready").await;
    run.abort();
    appears("ended").await;
}
