//! Times one `begin` and `finish` in a workspace: `overhead WORKSPACE STATE_FOLDER`.

#[cfg(unix)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use stockade_workspace::{Guard, Scope};

    let [_, workspace, state] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: overhead WORKSPACE STATE_FOLDER".into());
    };
    let workspace = std::fs::canonicalize(workspace)?;
    let scope = Scope { workspace, writable: true, state: state.into(), ..Scope::default() };
    let start = std::time::Instant::now();
    let guard = Guard::begin(&scope)?;
    let begun = start.elapsed().as_micros();
    guard.finish(&[])?;
    println!("{} µs, of which begin took {begun}", start.elapsed().as_micros());
    Ok(())
}

#[cfg(not(unix))]
fn main() {}
