//! The library's driver for `bench/run`. Each line of stdin names an action in the current folder,
//! and the answer is the ms that it took.

use std::time::Instant;

use stockade::{ApprovalPolicy, Command, Sandbox, Session};

const TRUE: [&str; 3] = ["/bin/sh", "-c", "true"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sandbox = Sandbox::new();
    let session = Session::builder(sandbox.clone()).approval(ApprovalPolicy::Allow).open()?;
    let mut held = Vec::new();
    for action in std::io::stdin().lines() {
        let start = Instant::now();
        match action?.as_str() {
            "bare" => assert!(
                std::process::Command::new(TRUE[0]).args(&TRUE[1..]).output()?.status.success()
            ),
            "session" => assert_eq!(session.call(Command::new(TRUE))?.exit_code, 0),
            "run" => assert_eq!(sandbox.run(&Command::new(TRUE))?.exit_code, 0),
            "hold 2 GiB" => held.push(std::hint::black_box(vec![1u8; 2 << 30])),
            other => return Err(format!("no action {other}").into()),
        }
        println!("{}", start.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(())
}
