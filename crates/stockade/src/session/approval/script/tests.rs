use std::process::{Command, Stdio};

use super::*;

fn shown(script: &Script) -> Vec<String> {
    let word = |word: &Word| word.clone().unwrap_or("?".into());
    script
        .commands
        .iter()
        .map(|words| words.iter().map(word).collect::<Vec<_>>().join("|"))
        .collect()
}

#[test]
fn commands_are_found_in_chains_pipes_and_substitutions() {
    for (text, commands) in [
        ("a b && c 'd e' || f \"g\"h; i & j | k", &["a|b", "c|d e", "f|gh", "i", "j", "k"][..]),
        ("a $(b c) \"x $(d)\" `e f` <(g)", &["b|c", "d", "e|f", "g", "a|?|?|?|?"]),
        ("(a; { b; }) 2>&1 >/dev/null # c", &["a", "b"]),
        (
            "a \\\n  --flag=é $HOME \"${X}\" *.rs HEAD~1 x\\ y\nb",
            &["a|--flag=é|?|?|?|HEAD~1|x y", "b"],
        ),
        ("'a' \"two\n  lines\" -1 numpy==2", &["a|two\n  lines|-1|numpy==2"]),
    ] {
        let script = Script::parse(text.as_bytes());
        assert_eq!(shown(&script), commands, "{text}");
        assert!(script.is_plain, "{text}");
    }
}

#[test]
fn redirections_assignments_and_other_syntax_are_not_plain() {
    for text in [
        "a > f",
        "a >> f",
        "a < f",
        "a &> f",
        "a >& f",
        "a 2>f",
        "> f",
        "a <<E\n`b`\nE",
        "a <<< x",
        "X=1 a",
        "X=1",
        "export X=1",
        "a ${X:=1}",
        "a ${X@P}",
        "a ${!X}",
        "a $((X))",
        "a $[X]",
        "$X b",
        "$(a) b",
        "a* b",
        "f() { a; }",
        "for x in y; do a; done",
        "if a; then b; fi",
        "a 'open",
        "a\rb",
        "a\\\nb",
        "a `b \\`c\\``",
        "a >/dev/null b",
        "printf -v X y",
        "test -v 'x[$(b)]'",
        "[[ x ]]",
        "((x))",
        "time a",
        "a {X}>/dev/null",
        "a $'\\x41'",
    ] {
        assert!(!Script::parse(text.as_bytes()).is_plain, "{text}");
    }
}

#[test]
fn a_command_is_found_behind_wrappers_and_in_any_syntax() {
    let is_push = |words: &[Word]| words.starts_with(&[Some("git".into()), Some("push".into())]);
    for text in [
        "X=1 git push",
        "for x in y; do git push; done",
        "env -i A=b timeout 5 git push",
        "sudo bash -lc 'a; git push'",
        "eval git push",
        "git >out push",
        "g'it' \\push",
        "cat <<E\n$(git push)\nE",
    ] {
        assert!(Script::parse(text.as_bytes()).launched(&is_push), "{text}");
    }
    assert!(!Script::parse(b"echo git push; grep 'git push' f").launched(&is_push));
}

#[test]
fn extreme_scripts_are_not_plain_and_do_no_harm() {
    for text in
        ["$(".repeat(20_000) + &")".repeat(20_000), "a <<E ".repeat(400), "{\u{10ffff}..".into()]
    {
        assert!(!Script::parse(text.as_bytes()).is_plain);
    }
}

/// No program is on the PATH, so bash hands every command to the handler.
#[test]
fn bash_runs_only_the_commands_found_in_a_plain_script() {
    const PIECES: &[&str] = &[
        "p",
        "q",
        "p ",
        "q ",
        " ",
        " ",
        " r",
        "\n",
        ";",
        "&&",
        "|",
        "'",
        "\"",
        "\\",
        "\\\n",
        "#",
        "$(",
        ")",
        "(",
        "`",
        "{ ",
        "; }",
        "{",
        "}",
        "$",
        "$v",
        "${v}",
        "=",
        "2>&1",
        ">/dev/null",
        ">",
        "!",
        "<(",
        "'x y'",
        "\"x\"",
        "$(q)",
        "`q`",
        "\t",
        "-",
        "1",
        "[",
        "]",
        ",",
        "é",
        "==",
        "\\ ",
    ];
    const HANDLER: &str = r#"PATH=/nonexistent; command_not_found_handle() { local IFS=$'\1'; printf %s "$*" > "$LOG/$BASHPID"; }"#;
    let rounds = std::env::var("STOCKADE_SHELL_ROUNDS").map_or(3000, |it| it.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let mut seed = 1_u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % bound
    };
    let (mut compared, mut wrong) = (0, Vec::new());
    for _ in 0..rounds {
        let text: String = (0..2 + below(8)).map(|_| PIECES[below(PIECES.len())]).collect();
        let text = format!("p {text}");
        let script = Script::parse(text.as_bytes());
        let names_path = |words: &Vec<Word>| words[0].as_ref().is_some_and(|it| it.contains('/'));
        if !script.is_plain || script.commands.iter().any(names_path) {
            continue;
        }
        let log = tempfile::tempdir().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{HANDLER}\n{text}")])
            .env("LOG", log.path())
            .current_dir(&folder);
        bash.stdin(Stdio::null()).output().unwrap();
        let ran =
            std::fs::read_dir(&log).unwrap().map(|it| std::fs::read_to_string(it.unwrap().path()));
        let ran: Vec<_> = ran.map(Result::unwrap).collect();
        let is_foreseen = |line: &String| {
            let ran: Vec<_> = line.split('\x01').collect();
            script.commands.iter().any(|words| {
                let known: Vec<_> = words.iter().map_while(Option::as_deref).collect();
                ran.starts_with(&known) && (known.len() < words.len() || known.len() == ran.len())
            })
        };
        let made =
            std::fs::read_dir(&folder).unwrap().map(|it| std::fs::remove_file(it.unwrap().path()));
        if made.count() > 0 || !ran.iter().all(is_foreseen) {
            wrong.push(format!("{text:?}: found {:?}, ran {ran:?}", shown(&script)));
        }
        compared += 1;
    }
    assert!(wrong.is_empty() && compared > rounds / 20, "of {compared}:\n{}", wrong.join("\n"));
}
