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

/// The exit status when Stockade itself fails or refuses.
const REFUSED: u8 = 125;

fn main() -> ExitCode {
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
        print::note(&error.message);
        if commands::agents::is_hook() {
            return commands::agents::deny(&error);
        }
        if json {
            print::json(&serde_json::json!({ "error": error }));
        }
        REFUSED
    }))
}
