//! `stockade hook` and `stockade policy import`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use stockade::front_end::ClaudeHook;
use stockade::{Error, ErrorCode, Sandbox};

use crate::arguments::Hook;
use crate::print;

const MAX_CALL: u64 = 16 << 20;

/// The one status by which a hook stops a tool call. After any other failure the call goes ahead.
const BLOCK: u8 = 2;

pub fn own_program() -> Result<PathBuf, Error> {
    let failure = |cause| Error::new(ErrorCode::Io, format!("cannot find this program: {cause}"));
    std::env::current_exe().map_err(failure)
}

pub fn hook(Hook::Claude { approve, options }: Hook) -> Result<u8, Error> {
    let mut input = Vec::new();
    io::stdin()
        .take(MAX_CALL + 1)
        .read_to_end(&mut input)
        .map_err(|cause| Error::new(ErrorCode::Io, format!("cannot read the call: {cause}")))?;
    if input.len() as u64 > MAX_CALL {
        return Err(Error::new(ErrorCode::TooLarge, "the call is longer than 16 MiB"));
    }
    // What is left once the words that `run` doesn't take are gone.
    let mut flags: Vec<_> = std::env::args_os().skip(1).collect();
    for word in ["hook", "claude"] {
        flags.iter().position(|flag| flag == word).map(|at| flags.remove(at));
    }
    flags.retain(|flag| flag != "--approve" && flag != "--json");
    let hook = ClaudeHook {
        sandbox: options.sandbox(),
        program: own_program()?,
        flags,
        approves: approve,
    };
    hook.answer(&input)?.iter().for_each(print::json);
    Ok(0)
}

/// Whether this process is a hook, even if its command line can't be parsed.
pub fn is_hook() -> bool {
    std::env::args_os().skip(1).find(|word| word != "--json").is_some_and(|word| word == "hook")
}

pub fn deny(error: &Error) -> u8 {
    print::json(&ClaudeHook::denial(error));
    BLOCK
}

pub fn import(sandbox: &Sandbox, file: &Path, json: bool) -> Result<u8, Error> {
    let imported = sandbox.import_policy(file)?;
    if json {
        print::json(&imported);
    } else {
        imported.warnings.iter().for_each(|warning| print::note(warning));
        print::whole(imported.policy.as_bytes())?;
    }
    Ok(0)
}
