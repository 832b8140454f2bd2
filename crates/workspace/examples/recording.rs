//! Times recording in a workspace: `recording WORKSPACE STATE FILE`. It appends to `FILE`.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use stockade_workspace::history::{Limits, Recorder, Secrets, Start};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [workspace, state, file] = &arguments[..] else { return Err("give three paths".into()) };
    let mut file = std::fs::File::options().append(true).open(workspace.join(file))?;
    let (secrets, limits) = (Secrets::default(), Limits::default());
    for (name, live, writes, rounds) in [
        ("first", false, false, 1),
        ("once", false, true, 7),
        ("live", true, false, 101),
        ("live, one file", true, true, 101),
    ] {
        let kept = live.then(|| Recorder::live(workspace, state)).transpose()?;
        let mut times: Vec<Duration> = Vec::new();
        for round in 0..rounds {
            let (id, began) = (&format!("{name} {round}"), Instant::now());
            let recorder = kept.clone().map_or_else(|| Recorder::once(workspace, state), Ok)?;
            let start = Start { id, command: "", secrets: secrets.clone(), limits, progress: None };
            let recording = recorder.begin(&start)?;
            file.write_all(if writes { b"\n" } else { b"" })?;
            recording.finish(|_| String::new())?;
            drop(recorder);
            times.push(began.elapsed());
            kept.as_ref().map(Recorder::tidy).transpose()?;
        }
        times.sort();
        println!("{name}: {:?}", times[rounds / 2]);
    }
    Ok(())
}
