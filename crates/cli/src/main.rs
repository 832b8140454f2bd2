//! The `stockade` binary: parses, calls the library, prints.

#![forbid(unsafe_code)]

mod arguments;
mod commands;
mod console;
mod interrupt;
mod mcp;
mod print;
mod progress;

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(result) = commands::try_standby(&arguments::words()) {
        let refusal = |error| print::refusal(&error, arguments::asks_for_json());
        return ExitCode::from(result.unwrap_or_else(refusal));
    }
    // A `--secret` is given by its name alone.
    stockade::make_arguments_public();
    let (json, result) = match arguments::parse() {
        Ok(cli) => (
            cli.json || matches!(&cli.action, arguments::Action::Run(run) if run.events),
            commands::execute(cli.action, cli.json),
        ),
        Err(error) => (arguments::asks_for_json(), Err(error)),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        if commands::agents::is_hook() {
            print::note(&error.message);
            return commands::agents::deny(&error);
        }
        print::refusal(&error, json)
    }))
}
