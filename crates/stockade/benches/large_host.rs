//! Prints the median cost of a run in ms, first from a small host and then from one that holds 2 GiB.

use std::time::Instant;

use stockade::{Command, Error, Sandbox};

fn median_ms(sandbox: &Sandbox) -> Result<f64, Error> {
    let command = Command::new(["/bin/true"]);
    let timed = |_| {
        let start = Instant::now();
        sandbox.run(&command).map(|_| start.elapsed())
    };
    let mut times = (0..301).map(timed).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() * 1000.0)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let sandbox = Sandbox::new().workspace(project.path()).state_folder(state.path());
    let small = median_ms(&sandbox)?;
    let held = std::hint::black_box(vec![1u8; 2 << 30]);
    println!("{small:.2} {:.2}", median_ms(&sandbox)?);
    drop(std::hint::black_box(held));
    Ok(())
}
