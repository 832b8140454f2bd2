//! Programs that launch the command in their arguments.

use super::{Script, Word, base_name};

/// Each takes a program and its arguments, after options of its own.
const TAKE_A_COMMAND: &[&str] = &[
    "builtin", "busybox", "chrt", "command", "doas", "env", "exec", "find", "flock", "ionice",
    "nice", "nohup", "setsid", "stdbuf", "sudo", "taskset", "time", "timeout", "watch", "xargs",
];

/// Each takes a script.
const TAKE_A_SCRIPT: &[&str] = &["bash", "dash", "ksh", "sh", "trap", "zsh"];

/// Bounds the work on scripts within scripts.
const MAX_NESTING: usize = 3;
const MAX_WRAPPER_WORDS: usize = 32;

/// `unread` is the answer for a script that can't be parsed whole, or lies too deep.
pub fn any(
    script: &Script,
    wanted: &dyn Fn(&[Word]) -> bool,
    unread: bool,
    nesting: usize,
) -> bool {
    let inner = |text: &str| match nesting < MAX_NESTING {
        true => any(&Script::parse(text.as_bytes()), wanted, unread, nesting + 1),
        false => unread,
    };
    script.is_incomplete && unread
        || script.commands.iter().any(|words| {
            // A wrapper's options are not parsed, so any later word may be the program.
            let starts =
                if TAKE_A_COMMAND.contains(&program(words)) { MAX_WRAPPER_WORDS } else { 1 };
            let mut tails = (0..words.len().min(starts)).map(|start| &words[start..]);
            if tails.clone().any(wanted) {
                return true;
            }
            let takes_script = |name| name == "eval" || TAKE_A_SCRIPT.contains(&name);
            tails.find(|tail| takes_script(program(tail))).is_some_and(|tail| {
                let mut arguments = tail[1..].iter().flatten().map(String::as_str);
                match program(tail) {
                    "eval" => inner(&arguments.collect::<Vec<_>>().join(" ")),
                    _ => arguments.by_ref().take(MAX_WRAPPER_WORDS).any(inner),
                }
            })
        })
}

fn program(words: &[Word]) -> &str {
    words.first().and_then(Option::as_deref).map_or("", base_name)
}
