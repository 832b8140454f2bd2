//! Which git command lines the tool runs.

use crate::{Error, ErrorCode};

const READING: &[&str] =
    &["status", "diff", "log", "show", "ls-files", "blame", "rev-parse", "grep", "merge-base"];

const WRITING: &[&str] = &[
    "add",
    "commit",
    "restore",
    "checkout",
    "switch",
    "stash",
    "mv",
    "rm",
    "branch",
    "merge",
    "rebase",
    "cherry-pick",
    "revert",
    "tag",
    "apply",
    "reset",
    "clean",
];

/// With one of its options here, a writing subcommand only tells what it would do. If another option
/// takes that back, the write fails, since a reading call runs in `read-only` mode.
const DRY_RUNS: &[(&str, &[&str])] =
    &[("apply", &["--check", "--stat", "--numstat", "--summary"]), ("clean", &["--dry-run"])];

/// Git takes any unambiguous abbreviation, so every prefix of these is refused too.
const REFUSED: &[(&str, &str)] = &[
    ("output", "writes to a file"),
    ("no-index", "reads outside the repository"),
    ("ext-diff", "runs a program"),
    ("textconv", "runs a program"),
    ("exec", "runs a program"),
    ("show-signature", "runs a program"),
    ("help", "runs a program"),
];

/// The same, for one subcommand each.
const REFUSED_IN: &[(&str, &str, &str)] = &[
    ("grep", "open-files-in-pager", "runs a program"),
    ("apply", "unsafe-paths", "writes outside the repository"),
    ("apply", "build-fake-ancestor", "writes to a file"),
];

/// Whole options that are also a prefix of a refused one.
const EXACT: &[&str] = &["text"];

/// Any other name makes git run `git-merge-NAME`.
const STRATEGIES: &[&str] = &["ort", "recursive", "resolve", "octopus", "ours", "subtree"];

/// Subcommands whose `-m` takes a message.
const TAKE_A_MESSAGE: &[&str] = &["commit", "merge", "stash", "tag"];

/// Says whether the command line writes, or why it is refused.
pub fn check(arguments: &[String]) -> Result<bool, Error> {
    let Some((subcommand, rest)) = arguments.split_first() else {
        return Err(Error::invalid("name a git subcommand, such as status"));
    };
    let subcommand = subcommand.as_str();
    if !READING.contains(&subcommand) && !WRITING.contains(&subcommand) {
        let offered = [READING, WRITING].concat().join(", ");
        return Err(refuse(subcommand, &format!("is not one of its subcommands ({offered})")));
    }
    // Given a path outside the work tree, `diff` turns on `--no-index` by itself.
    let is_outside =
        |path: &&String| path.starts_with('/') || path.split('/').any(|part| part == "..");
    let paths = rest.iter().filter(|argument| !argument.starts_with('-'));
    if let Some(path) =
        paths.clone().find(is_outside).filter(|_| subcommand == "diff" && paths.count() == 2)
    {
        return Err(refuse(path, "may lie outside the repository"));
    }
    // After an option, `--` or `-m` may be that option's value, and then means nothing.
    // Of the options of `grep`, only `-e` takes a value that could start with a dash.
    let mut follows_option = false;
    let mut words = rest.iter().map(String::as_str).peekable();
    while let Some(argument) = words.next() {
        match argument {
            "--" if !follows_option || subcommand == "grep" => break,
            "-m" | "--message" if !follows_option && TAKE_A_MESSAGE.contains(&subcommand) => {
                words.next();
                continue;
            }
            _ if subcommand == "grep" && valued_letter(subcommand, argument) == Some(("e", "")) => {
                words.next();
                continue;
            }
            _ => {}
        }
        if let Some(why) = objection(subcommand, argument, words.peek().copied()) {
            return Err(refuse(argument, why));
        }
        follows_option =
            argument.starts_with('-') && !(argument.starts_with("--") && argument.contains('='));
    }
    let mut options = rest.iter().take_while(|argument| *argument != "--");
    let is_dry_run = options.any(|option| asks_for_dry_run(subcommand, option));
    let applies = rest.iter().any(|argument| argument == "--apply");
    Ok(WRITING.contains(&subcommand) && (applies || !is_dry_run))
}

fn asks_for_dry_run(subcommand: &str, argument: &str) -> bool {
    let is_listed =
        |(name, options): &(&str, &[&str])| *name == subcommand && options.contains(&argument);
    // What follows `e` in a cluster is a pattern.
    let letters = argument.strip_prefix('-').filter(|it| !it.starts_with('-'));
    let letters = letters.and_then(|it| it.split('e').next()).unwrap_or_default();
    DRY_RUNS.iter().any(is_listed) || subcommand == "clean" && letters.contains('n')
}

fn objection(subcommand: &str, argument: &str, next: Option<&str>) -> Option<&'static str> {
    let strategy = |attached: Option<&str>| {
        (!STRATEGIES.contains(&attached.or(next)?)).then_some("runs a program as a merge strategy")
    };
    if let Some(long) = argument.strip_prefix("--") {
        let (name, value) =
            long.split_once('=').map_or((long, None), |(name, it)| (name, Some(it)));
        if name.is_empty() || EXACT.contains(&name) {
            return None;
        }
        if name.len() > 2 && "strategy".starts_with(name) {
            return strategy(value);
        }
        let own = REFUSED_IN.iter().filter(|it| it.0 == subcommand).map(|it| (it.1, it.2));
        let mut refused = REFUSED.iter().copied().chain(own);
        return refused.find(|(option, _)| option.starts_with(name)).map(|(_, why)| why);
    }
    match valued_letter(subcommand, argument)? {
        ("x" | "O", _) => Some("runs a program"),
        ("s", name) => strategy(Some(name).filter(|name| !name.is_empty())),
        ("f", _) => Some("reads its patterns from any file, and may quote them"),
        _ => None,
    }
}

/// In a cluster of short options, the first that takes a value takes the rest.
fn valued_letter<'a>(subcommand: &str, argument: &'a str) -> Option<(&'a str, &'a str)> {
    let takes_value = match subcommand {
        "rebase" => "xsXSCr",
        "merge" => "sXSmF",
        "grep" => "efOABCm",
        _ => return None,
    };
    let letters = argument.strip_prefix('-').filter(|it| !it.starts_with('-'))?;
    Some(letters[letters.find(|letter| takes_value.contains(letter))?..].split_at(1))
}

fn refuse(argument: &str, why: &str) -> Error {
    let message =
        format!("the git tool refuses {argument:?}, which {why}; run git as a command instead");
    Error::new(ErrorCode::Denied, message)
}

#[cfg(test)]
mod tests {
    fn check(line: &str) -> Option<bool> {
        super::check(&line.split(' ').map(String::from).collect::<Vec<_>>()).ok()
    }

    #[test]
    fn options_that_write_elsewhere_or_run_programs_are_refused_however_spelled() {
        for line in [
            "push",
            "diff /etc/hostname README.md",
            "config a.b c",
            "-c a=b status",
            "-C /tmp log",
            "diff --output=x",
            "log --outp x",
            "diff --no-ind a b",
            "show --ext",
            "blame --textc f",
            "rebase --exe=x",
            "rebase -x y",
            "rebase -ixy",
            "merge -s mine",
            "merge -nsmine",
            "revert --strategy=mine",
            "log --help",
            "log -S -- --output=x",
            "stash show -p --output=x",
            "commit -F -m --exec",
            "grep -O x",
            "grep -inOvi x",
            "grep -3O x",
            "grep --op=vi x",
            "grep -e -e -O",
            "grep -ex -O",
            "grep -e -- -O",
            "grep --no-index x",
            "grep --textconv x",
            "grep -if /etc/hostname",
            "apply --unsafe-paths",
            "apply --check --uns",
            "apply --build-fake-ancestor=x",
        ] {
            assert_eq!(check(line), None, "{line}");
        }
    }

    #[test]
    fn ordinary_command_lines_are_sorted_into_reading_and_writing() {
        for line in [
            "status -sb",
            "diff --text --no-ext-diff --stat",
            "log --oneline --exclude=x --all",
            "diff --output-indicator-new=> HEAD -- --output",
            "ls-files --others --exclude-standard",
            "rev-parse --show-toplevel",
            "log --no-textconv --no-merges",
            "grep -n -e --output -ie -O --or -efO -- -f",
            "grep --untracked --only-matching x",
            "merge-base --octopus a b",
            "apply --check --unidiff-zero",
            "clean -dnx",
            "clean --dry-run",
        ] {
            assert_eq!(check(line), Some(false), "{line}");
        }
        for line in [
            "commit -m --exec",
            "cherry-pick -x -s a",
            "merge -s ours a",
            "rebase -Xours a",
            "merge -mfixes a",
            "branch",
            "restore --staged f",
            "merge --strategy-option=theirs a",
            "apply --exclude=x",
            "apply --stat --apply",
            "reset --hard",
            "clean -fdx",
            "clean -fenode_modules",
            "clean -f -- -n",
        ] {
            assert_eq!(check(line), Some(true), "{line}");
        }
    }
}
