//! `stockade completions` and `stockade man`, both made from the command line's grammar.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use stockade::{Error, ErrorCode};

use crate::arguments::Cli;
use crate::print;

const OPENING: &str = include_str!("manual/opening.roff");
const CLOSING: &str = include_str!("manual/closing.roff");

pub fn completions(shell: Shell) -> Result<u8, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "stockade", &mut script);
    print::whole(&script).map(|()| 0)
}

pub fn man() -> Result<u8, Error> {
    let mut page = Vec::new();
    write_page(&mut page).map_err(|cause| Error::new(ErrorCode::Io, cause))?;
    print::whole(&page).map(|()| 0)
}

/// One page for every command.
fn write_page(page: &mut Vec<u8>) -> io::Result<()> {
    let mut stockade = Cli::command().disable_help_subcommand(true);
    stockade.build();
    writeln!(page, ".TH STOCKADE 1 \"\" \"stockade {}\"", env!("CARGO_PKG_VERSION"))?;
    page.write_all(OPENING.as_bytes())?;
    let mut described = Vec::new();
    stockade
        .get_subcommands()
        .try_for_each(|command| write_command(page, command, &mut described))?;
    page.write_all(CLOSING.as_bytes())
}

/// Many commands share options, which only the first describes.
fn write_command(
    page: &mut Vec<u8>,
    command: &clap::Command,
    described: &mut Vec<String>,
) -> io::Result<()> {
    if command.is_hide_set() {
        return Ok(());
    }
    let text = |text: &dyn ToString| {
        format!("\\&{}", text.to_string().replace('\\', "\\e").replace('-', "\\-"))
    };
    let usage = command.clone().render_usage().to_string();
    writeln!(page, ".SS {}", text(&command.get_bin_name().unwrap_or(command.get_name())))?;
    for line in usage.trim_start_matches("Usage:").lines() {
        writeln!(page, "{}\n.br", text(&line.trim()))?;
    }
    command.get_about().map_or(Ok(()), |about| writeln!(page, ".PP\n{}.", text(about)))?;
    let mut shared = Vec::new();
    for argument in command
        .get_arguments()
        .filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
    {
        let short = argument.get_short().filter(|_| argument.get_long().is_some());
        let name = short.map_or(argument.to_string(), |short| format!("-{short}, {argument}"));
        let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        let entry = format!(".TP\n\\fB{}\\fR\n{}", text(&name), text(&help));
        match argument.get_long().filter(|_| described.contains(&entry)) {
            Some(long) => shared.push(format!("--{long}")),
            None => writeln!(page, "{entry}")?,
        }
        described.push(entry);
    }
    if !shared.is_empty() {
        writeln!(page, ".PP\nAs above: {}.", text(&shared.join(", ")))?;
    }
    command.get_subcommands().try_for_each(|inner| write_command(page, inner, described))
}
