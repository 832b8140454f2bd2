//! The packages that a command installed, from its parsed script.

mod managers;

use std::cell::RefCell;

use self::managers::{MANAGERS, Manager, NO_INSTALL, SWITCHES, Spelling};
use crate::Package;
use crate::command::Program;
use crate::shell::{Script, Word, base_name};

/// Local files, which are named by their paths and not as packages.
const ARCHIVES: &[&str] = &[".whl", ".tar.gz", ".tgz", ".tar", ".zip", ".go"];

/// What a command that succeeded has installed.
pub fn installed(program: &Program, text: &str, stderr: &str) -> Vec<Package> {
    // Most commands name no manager, and need no parse.
    if !text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| manager(word).is_some()) {
        return Vec::new();
    }
    let script = match program {
        Program::Script(script) => Script::parse(script.as_encoded_bytes()),
        Program::Argv(argv) => Script::of_argv(argv.iter().map(|word| word.as_encoded_bytes())),
    };
    let found = RefCell::new(Vec::new());
    script.launched(&|words| {
        let mut found = found.borrow_mut();
        for package in of_command(words, stderr).unwrap_or_default() {
            if !found.contains(&package) {
                found.push(package);
            }
        }
        false
    });
    found.into_inner()
}

fn manager(name: &str) -> Option<&'static Manager> {
    MANAGERS.iter().find(|manager| manager.name == name)
}

fn of_command(words: &[Word], stderr: &str) -> Option<Vec<Package>> {
    let (program, mut arguments) = words.split_first()?;
    let mut name =
        base_name(program.as_deref()?).trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    if matches!(name, "python" | "pypy") {
        let at = arguments.iter().position(|word| {
            word.as_deref().is_none_or(|it| !it.starts_with('-') || it.starts_with("-m"))
        })?;
        (name, arguments) = match arguments[at].as_deref()?.strip_prefix("-m")? {
            "" => (arguments.get(at + 1)?.as_deref()?, &arguments[at + 2..]),
            module => (module, &arguments[at + 1..]),
        };
    }
    let manager =
        manager(name).filter(|it| !it.failure.iter().any(|text| stderr.contains(text)))?;
    let operands = operands(manager, arguments)?;
    let after = |verb: &&str| {
        let (start, rest) = operands.split_at_checked(verb.split(' ').count())?;
        verb.split(' ')
            .zip(start)
            .all(|(word, given)| word == "*" || *given == Some(word))
            .then_some(rest)
    };
    let names = manager.verbs.iter().find_map(after)?.iter().flatten();
    let names = names.filter_map(|word| package_name(manager.spelling, word));
    Some(names.map(|name| Package { manager: manager.name.into(), name: name.into() }).collect())
}

/// The words that are neither options nor their values, unless nothing would be installed.
fn operands<'a>(manager: &Manager, arguments: &'a [Word]) -> Option<Vec<Option<&'a str>>> {
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let is_valued = |word: &str| manager.valued.iter().any(|list| is_in(list, word));
    // uv's `--no-build-package` and its like name a package.
    let is_switch = |word: &str| {
        is_in(SWITCHES, word) || (word.starts_with("--no-") && !word.ends_with("-package"))
    };
    let may_take = |option: &str, next: &str| match next {
        "true" | "false" => true,
        _ if next.starts_with('-') || manager.verbs.iter().any(|verb| is_in(verb, next)) => false,
        _ => !is_switch(option),
    };
    let (mut words, mut operands) = (arguments.iter().map(Option::as_deref).peekable(), Vec::new());
    while let Some(word) = words.next() {
        match word {
            Some("--") => operands.extend(&mut words),
            Some(option) if is_in(NO_INSTALL, option) => return None,
            // `+nightly` is cargo's toolchain.
            Some(option) if option.starts_with(['-', '+']) => {
                // In `-Ur`, the last letter takes the value, unless an earlier one has taken the rest.
                let letters = option.strip_prefix('-').filter(|it| {
                    !it.starts_with('-') && !matches!(manager.spelling, Spelling::Module)
                });
                let mut letters = letters.unwrap_or_default().chars();
                let ends_valued = letters.any(|letter| is_valued(&format!("-{letter}")))
                    && letters.next().is_none();
                if is_valued(option) || ends_valued {
                    words.next();
                } else if option.starts_with("--") && !option.contains('=') {
                    words.next_if(|next| may_take(option, next.unwrap_or_default()));
                }
            }
            operand => operands.push(operand),
        }
    }
    Some(operands)
}

/// Gives `None` for a path or a URL.
fn package_name(spelling: Spelling, word: &str) -> Option<&str> {
    let (name, may_have_slash) = match spelling {
        Spelling::Python => {
            (word.split(['[', '<', '>', '=', '!', '~', ';', '@', ' ', '(']).next()?, false)
        }
        Spelling::Node => {
            let end = word.get(1..)?.find('@').map_or(word.len(), |at| at + 1);
            (&word[..end], word.starts_with('@'))
        }
        Spelling::Crate => (word.split('@').next()?, false),
        Spelling::Module if word.ends_with("@none") || !word.contains('.') => return None,
        Spelling::Module => (word.split('@').next()?.trim_end_matches("/..."), true),
    };
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@')
        && name.chars().all(|c| {
            c.is_ascii_alphanumeric() || "-_.@~".contains(c) || (c == '/' && may_have_slash)
        });
    let is_file = ARCHIVES.iter().any(|end| name.ends_with(end)) && !word.contains('@');
    (is_name && !is_file).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(script: &str, stderr: &str) -> String {
        let packages = installed(&Program::Script(script.into()), script, stderr);
        let words = packages.iter().map(|it| format!("{}:{}", it.manager, it.name));
        words.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn names_are_found_without_versions_or_options_values() {
        for (script, expected) in [
            ("cd x && pip install -U numpy==2 'requests[socks]>=2' >log", "pip:numpy pip:requests"),
            ("python3.12 -I -m pip --cache-dir c install -t lib -qr req.txt a", "pip:a"),
            (
                "A=1 .venv/bin/pip3 install --index-url=u -e . ./x b.whl git+https://h/r $V c",
                "pip:c",
            ),
            (
                "uv pip install -p 3.12 a; uv add --group dev b; poetry add -G dev c@^1",
                "uv:a uv:b poetry:c",
            ),
            (
                "npm i -D @types/node@22 --prefix web left-pad user/repo",
                "npm:@types/node npm:left-pad",
            ),
            (
                "pnpm --filter web add -w a; yarn workspace web add b; bun add -d c",
                "pnpm:a yarn:b bun:c",
            ),
            (
                "cargo +nightly add serde@1 -F derive; cargo install --version 1 rg",
                "cargo:serde cargo:rg",
            ),
            ("go get -u -tags x example.com/m/...@v1 ./...", "go:example.com/m"),
            ("timeout 9 sh -c 'pip install a' && pip install a", "pip:a"),
        ] {
            assert_eq!(found(script, ""), expected, "{script}");
        }
    }

    #[test]
    fn the_word_after_an_unknown_long_option_is_no_package() {
        for script in [
            "npm i --fetch-retries 5 a",
            "npm install --audit-level high a",
            "npm --unknown install --unknown --save-dev a",
            "npm i --audit false --unknown=1 a",
            "pnpm add --network-concurrency 4 a",
            "uv add --no-build-package b a",
            "uv add --no-sync a",
            "pip install --upgrade a",
            "cargo install --locked a",
        ] {
            let manager = script.split(' ').next().unwrap();
            assert_eq!(found(script, ""), format!("{manager}:a"), "{script}");
        }
    }

    #[test]
    fn what_installs_nothing_by_name_gives_nothing() {
        for script in [
            "echo pip install a",
            "echo 'npm i a' # pip install b",
            "cat <<E\npip install a\nE",
            "pip uninstall a; pip install --dry-run b; npm install; npm run add c",
            "python tool.py -m pip install a",
        ] {
            assert_eq!(found(script, ""), "", "{script}");
        }
        assert_eq!(
            found("pip install a || true", "ERROR: No matching distribution found for a"),
            ""
        );
    }
}
