//! `stockade hook` and `stockade policy import`.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use stockade::front_end::{Hook, WaitingCall};
use stockade::{Agent, Error, ErrorCode, Sandbox};

use crate::arguments::{self, HookedAgent};
use crate::print;

const MAX_CALL: u64 = 16 << 20;

/// The one status by which a hook stops a tool call. After any other failure the call goes ahead.
const BLOCK: u8 = 2;

/// The flags that `run` doesn't get.
const OWN_FLAGS: [&str; 4] = ["--approve", "--json", "--dry-run", "-n"];

const PATH_FLAGS: [&str; 6] =
    ["--config", "--allow-read", "--allow-write", "--allow-socket", "--workspace", "-w"];

pub fn own_program() -> Result<PathBuf, Error> {
    let failure = |cause| Error::new(ErrorCode::Io, format!("cannot find this program: {cause}"));
    std::env::current_exe().map_err(failure)
}

pub fn hook(arguments: arguments::Hook, json: bool) -> Result<u8, Error> {
    match arguments {
        arguments::Hook::Install { dry_run, agent } => install(hook_of(agent)?, dry_run, json),
        arguments::Hook::Answer(agent) => answer(&hook_of(agent)?),
        arguments::Hook::Run { id, .. } => {
            let WaitingCall { folder, arguments } = WaitingCall::take(&id)?;
            let arguments = Vec::from_iter(arguments.into_iter().map(OsString::from));
            #[cfg(target_os = "linux")]
            if let Ok(()) = std::env::set_current_dir(&folder)
                && let Some(result) = super::try_standby(&arguments)
            {
                return result;
            }
            let cause = Command::new(own_program()?).args(arguments).current_dir(&folder).exec();
            Err(Error::new(ErrorCode::Io, format!("cannot run the call in {folder:?}: {cause}")))
        }
    }
}

fn hook_of(agent: HookedAgent) -> Result<Hook, Error> {
    let (agent, approves, options) = match agent {
        HookedAgent::Claude { approve, options } => (Agent::Claude, approve, options),
        HookedAgent::Codex(options) => (Agent::Codex, false, options),
        HookedAgent::Gemini(options) => (Agent::Gemini, false, options),
    };
    let words = std::env::args_os().skip_while(|word| *word != *agent.to_string()).skip(1);
    let flags = words.filter(|word| !OWN_FLAGS.iter().any(|own| word == own)).map(|word| {
        let failure = |word| Error::new(ErrorCode::InvalidInput, format!("{word:?} is not UTF-8"));
        word.into_string().map_err(failure)
    });
    let flags = flags.collect::<Result<_, _>>()?;
    Ok(Hook { agent, sandbox: options.sandbox(), program: own_program()?, flags, approves })
}

fn answer(hook: &Hook) -> Result<u8, Error> {
    // Gemini CLI lets a call pass when its hook times out.
    std::thread::spawn(|| {
        std::thread::sleep(Hook::DEADLINE);
        let error = Error::new(ErrorCode::Io, "the hook took too long");
        print::note(&error.message);
        std::process::exit(deny(&error).into());
    });
    let mut input = Vec::new();
    io::stdin()
        .take(MAX_CALL + 1)
        .read_to_end(&mut input)
        .map_err(|cause| Error::new(ErrorCode::Io, format!("cannot read the call: {cause}")))?;
    if input.len() as u64 > MAX_CALL {
        return Err(Error::new(ErrorCode::TooLarge, "the call is longer than 16 MiB"));
    }
    if let Some(output) = hook.answer(&input)? {
        print::json(&output);
    }
    Ok(0)
}

fn install(mut hook: Hook, is_dry_run: bool, json: bool) -> Result<u8, Error> {
    anchor_paths(&mut hook.flags);
    let installation = hook.installation()?;
    if !is_dry_run {
        installation.apply()?;
    }
    print::result(json, &installation, || {
        let lines = installation.changes.iter().flat_map(|change| change.diff.lines());
        lines.for_each(|line| print::line(&line.replace('\t', "    ")));
        installation.warnings.iter().for_each(|warning| print::note(warning));
        print::note(match is_dry_run {
            _ if installation.changes.is_empty() => "the hook is installed already",
            true => "nothing was changed",
            false => "the hook is installed; start the agent again",
        });
    });
    Ok(0)
}

/// The hook runs in every project, and a path that exists here was meant from here.
fn anchor_paths(flags: &mut [String]) {
    let mut before = String::new();
    for word in flags {
        let (flag, path) = match word.split_once('=') {
            Some((flag, path)) if flag.starts_with("--") => (flag, path),
            _ => (before.as_str(), word.as_str()),
        };
        let whole =
            std::path::absolute(path).ok().filter(|it| PATH_FLAGS.contains(&flag) && it.exists());
        let start = &word[..word.len() - path.len()];
        let anchored = whole.and_then(|whole| Some(format!("{start}{}", whole.to_str()?)));
        before.clone_from(word);
        *word = anchored.unwrap_or_else(|| before.clone());
    }
}

/// The word after `hook`, if that is the subcommand.
fn hook_word() -> Option<OsString> {
    let mut words = std::env::args_os().skip(1).filter(|word| word != "--json");
    (words.next()? == "hook").then(|| words.next().unwrap_or_default())
}

/// Whether this process is a hook, even if its command line can't be parsed.
pub fn is_hook() -> bool {
    hook_word().is_some_and(|word| word != "install" && word != "run")
}

pub fn deny(error: &Error) -> u8 {
    let agent = hook_word().and_then(|word| word.to_str()?.parse().ok()).unwrap_or(Agent::Claude);
    print::json(&Hook::denial(agent, error));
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
