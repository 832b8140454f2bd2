//! Takes secrets, input and variables' values out of a command line.
//!
//! It goes by the text around a value, and not by the shell's grammar, so that it also reads what is
//! quoted, cut short or in another language. A NUL parts the words of an argument list.

use std::ops::Range;

use stockade_policy::credentials::{has_token, is_credential_name, is_switch};
use stockade_policy::redact::PLACEHOLDER;

use crate::agents::tokens::without_tokens;

pub const REDACTED: &str = "[redacted]";

/// Programs with an option that takes a password, and doesn't say so by its name.
#[rustfmt::skip]
const PASSWORD_OPTIONS: &[(&str, &[&str])] = &[
    ("curl", &["-u", "-U", "--user", "--proxy-user", "-b", "--oauth2-bearer"]),
    ("http", &["-a"]), ("redis-cli", &["-a"]), ("ldapsearch", &["-w"]), ("htpasswd", &["-b"]),
    ("login", &["-p"]), ("sshpass", &["-p"]), ("mongo", &["-p"]), ("mongosh", &["-p"]), ("twine", &["-p"]),
    ("mysql", &["-p"]), ("mysqladmin", &["-p"]), ("mysqldump", &["-p"]), ("mariadb", &["-p"]), ("7z", &["-p"]),
    ("sqlcmd", &["-P"]), ("zip", &["-P"]), ("unzip", &["-P"]), ("ssh-keygen", &["-N", "-P"]),
    ("openssl", &["-k", "-passin", "-passout"]), ("secret", &["-b", "--body"]),
];

/// With one of these, what `echo` or `printf` prints is taken for a password.
const READS_PASSWORD: &[&str] =
    &["-stdin", "--with-token", "sudo -S", "chpasswd", "-passphrase-fd"];
/// In a header, the credential follows this word.
const SCHEMES: &[&str] = &["bearer", "basic", "token", "digest", "bot", "apikey"];
/// After one of these words, `name=value` sets a variable.
const DECLARES: &[&str] = &["export", "env", "local", "declare", "readonly", "then", "do", "else"];

/// A path, a host or a message, without tokens, logins and queries.
pub fn name(text: &str) -> String {
    let text = replaced(text, in_urls(text));
    match without_tokens(text.as_bytes()) {
        Some(kept) => String::from_utf8_lossy(&kept).replace(PLACEHOLDER, REDACTED),
        None => text,
    }
}

/// A script, or an argument list with a NUL before each word.
pub fn command(text: &str) -> String {
    let text = replaced(text, in_heredocs(text));
    let text = Vec::from_iter(text.split('\0').map(name)).join("\0");
    replaced(&text, in_words(&text))
}

fn replaced(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    let (mut kept, mut done) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        if range.start >= done {
            kept += &text[done..range.start];
            kept += REDACTED;
        }
        done = done.max(range.end);
    }
    kept + &text[done..]
}

/// Where the first such character is from `start` on, or else the end.
fn find_from(text: &str, start: usize, is_it: impl FnMut(char) -> bool) -> usize {
    text[start..].find(is_it).map_or(text.len(), |at| start + at)
}

fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\0')
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || "\0'\"`;&|<>()".contains(character)
}

/// Each URL's login, and its query or fragment.
fn in_urls(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut end) = (Vec::new(), 0);
    for start in text.match_indices("://").map(|(at, _)| at + 3) {
        if start >= end {
            end = find_from(text, start, |it| it.is_whitespace() || "\0'\"`<>".contains(it));
            found.extend(text[start..end].find(['?', '#']).map(|at| start + at + 1..end));
        }
        let host = &text[start..find_from(&text[..end], start, |it| it == '/')];
        // What follows a colon and is no port is a password, which may have a slash in it.
        let is_cut = host.split_once(':').is_some_and(|(_, port)| {
            !port.contains(['@', ']', '$']) && !port.starts_with(|it: char| it.is_ascii_digit())
        });
        let login = if is_cut { &text[start..end] } else { host };
        found.extend(login.rfind('@').map(|at| start..start + at));
    }
    found
}

/// The bodies of here-documents, and here-strings.
fn in_heredocs(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::new(), 0);
    // Where the next body begins if its line has had a here-document already.
    let mut after_body = 0;
    while let Some(operator) = text[at..].find("<<").map(|next| at + next) {
        if let Some(body) = found.last().filter(|it: &&Range<usize>| it.contains(&operator)) {
            at = body.end;
            continue;
        }
        let start = find_from(text, operator, |it| !"<- \t".contains(it));
        at = start;
        if text[operator..].starts_with("<<<") {
            found.insert(0, value_at(text, start));
            continue;
        }
        at = find_from(text, start, |it| it.is_whitespace() || "\0;&|<>()".contains(it));
        let delimiter = text[start..at].replace(['\'', '"', '\\'], "");
        let line_end = find_from(text, at, |it| it == '\n' || it == '\0');
        // Else it is a shift, or it has no body.
        if !delimiter.starts_with(|it: char| !it.is_ascii_digit())
            || text[at..line_end].starts_with("))")
            || !text[line_end..].starts_with('\n')
        {
            continue;
        }
        let body = after_body.max(line_end + 1);
        let script_end = find_from(text, body, |it| it == '\0');
        let (mut end, lines) = (body, text[body..script_end].split_inclusive('\n'));
        let is_last = |line: &str| line.trim().trim_end_matches([')', '"', '\'']) == delimiter;
        lines.take_while(|line| !is_last(line)).for_each(|line| end += line.len());
        after_body = find_from(&text[..script_end], end, |it| it == '\n').min(script_end);
        after_body += usize::from(after_body < script_end);
        found.push(body..end - usize::from(text[body..end].ends_with('\n')));
    }
    found
}

/// A word or a quoted text. What is only a variable or a command's output holds no value itself.
fn value_at(text: &str, start: usize) -> Range<usize> {
    let rest = &text[start..];
    let quote = ["'", "\"", "\\\"", "$'"].into_iter().find(|it| rest.starts_with(it));
    let inner = start + quote.map_or(0, str::len);
    let mut is_escaped = false;
    let end = find_from(text, inner, |it| {
        let ends = match quote {
            _ if it == '\0' => true,
            None if text[..start].ends_with('\0') => false,
            None => !is_escaped && ends_word(it),
            Some("'") => it == '\'',
            Some("\\\"") => it == '\\',
            Some(quote) => !is_escaped && quote.ends_with(it),
        };
        is_escaped = !is_escaped && it == '\\';
        ends
    });
    let value = &text[inner..end];
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        let name = name.trim_matches(['{', '}']);
        name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
    });
    let is_computed = value.starts_with("$(") || value.starts_with('`') || is_variable;
    if is_computed && quote != Some("'") || is_switch(value) { inner..inner } else { inner..end }
}

/// The values that the word before them marks, and long random words.
fn in_words(text: &str) -> Vec<Range<usize>> {
    let is_name = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    let hides_printed = READS_PASSWORD.iter().any(|it| text.contains(it));
    let (mut found, mut at) = (Vec::new(), 0);
    let (mut previous, mut is_setting) = ("", false);
    let mut options: &[&str] = &[];
    loop {
        let start = find_from(text, at, is_name);
        let end = find_from(text, start, |it| !is_name(it));
        let (before, word, rest) = (&text[at..start], &text[start..end], &text[end..]);
        if word.is_empty() {
            return found;
        }
        let starts_command = at == 0 && before.chars().all(is_blank)
            || before != "("
                && before.trim_end_matches(is_blank).ends_with([';', '&', '|', '(', '\n', '{']);
        if starts_command {
            (options, is_setting) = (&[], false);
        }
        let next = || value_at(text, find_from(text, end, |it| !is_blank(it)));
        let takes_next = rest.starts_with(is_blank) && !rest[1..].starts_with('-');
        let is_secret = is_credential_name(word) || word.eq_ignore_ascii_case("cookie");
        let is_option = word.starts_with('-');
        let is_variable = || {
            let is_capitals = !word.contains(|it: char| it.is_ascii_lowercase());
            rest.starts_with('=')
                && !is_option
                && (is_capitals || starts_command || DECLARES.contains(&previous))
        };
        let sign = rest.trim_start_matches(['"', '\'', '\\', ']']).trim_start_matches(' ');
        let hidden = if let Some(option) = options.iter().find(|it| word == **it) {
            (takes_next || rest.starts_with(['\'', '"', '='])).then(|| match takes_next {
                true => next(),
                false => value_at(text, start + option.len() + usize::from(rest.starts_with('='))),
            })
        } else if options.iter().any(|it| it.len() == 2 && word.starts_with(it)) {
            Some(value_at(text, start + 2))
        } else if takes_next && options.iter().any(|it| ends_group(word, it)) {
            Some(next())
        } else if is_secret && sign.starts_with([':', '=']) || is_variable() {
            Some(assigned(text, (start, previous), text.len() - sign.len()))
        } else if takes_next && (is_secret && (is_option || is_setting) || word == "Bearer")
            || word.eq_ignore_ascii_case("password") && rest.starts_with(" '")
        {
            Some(next())
        } else if hides_printed && matches!(word, "echo" | "printf") && rest.starts_with(' ') {
            let end = find_from(text, end, |it| "|\n\0".contains(it));
            text[end..].starts_with('|').then(|| start + word.len() + 1..end)
        } else if rest.starts_with('?') && (before.ends_with(['/', ':']) || word.contains('.')) {
            // A URL that has no scheme.
            let query = end + 1..find_from(text, end, |it| it != '&' && ends_word(it));
            text[query.clone()].contains('=').then_some(query)
        } else {
            // A short word that begins as a token does is more often a name, such as `hf_model2`.
            (word.len() >= 20 && has_token(word)).then_some(start..end)
        };
        at = hidden.as_ref().map_or(end, |range| end.max(range.end));
        found.extend(hidden);
        options = PASSWORD_OPTIONS.iter().find(|it| it.0 == word).map_or(options, |it| it.1);
        is_setting |= matches!(word, "set" | "config");
        previous = word;
    }
}

/// As `-u` does in `-su`.
fn ends_group(word: &str, option: &str) -> bool {
    option.len() == 2 && word.rfind('-') == Some(0) && word.ends_with(&option[1..])
}

/// The value of `name=value` or `name: value`. The name starts at `name`, and its sign is at `sign`.
fn assigned(text: &str, (name, previous): (usize, &str), sign: usize) -> Range<usize> {
    let (is_header, start) = (text[sign..].starts_with(':'), sign + 1);
    if text[start..].starts_with(['=', ':']) {
        return start..start;
    }
    let is_spaced = is_header || text[..sign].ends_with(' ');
    let start = if is_spaced { find_from(text, start, |it| it != ' ') } else { start };
    // A header in quotes, or an argument that is no script, has a value that goes on to its end.
    let closer = text[..name].chars().next_back().filter(|&it| match it {
        '\0' => !(previous.starts_with('-') && previous.ends_with('c')),
        '\'' | '"' => is_header && !text[name..sign].contains(it),
        _ => false,
    });
    let value = value_at(text, start);
    match closer {
        Some(closer) => start..find_from(text, start, |it| it == closer || it == '\0'),
        None if SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(&text[value.clone()])) => {
            value_at(text, find_from(text, value.end, |it| it != ' '))
        }
        None => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_input_and_values_are_taken_out() {
        for (text, expected) in [
            ("A=X b=1 make; c='X X' env d=X e", "A=? b=1 make; c='?' env d=? e"),
            ("export DB=\"X\\\"X\" && sh -c 'PW=X run'", "export DB=\"?\" && sh -c 'PW=? run'"),
            ("curl https://u:X@a.test/b?c=X&d=X -o e", "curl https://?@a.test/b?? -o e"),
            (
                "a db://u:X/X@b.test:1/c http://d.test:1/@e",
                "a db://?@b.test:1/c http://d.test:1/@e",
            ),
            ("curl 'a.test/b?c=X&d=X' -u me:X -su me:X", "curl 'a.test/b??' -u ? -su ?"),
            ("curl -H 'Authorization: Bearer X' a", "curl -H 'Authorization: ?' a"),
            ("curl -H \"Cookie: a=X; b=X\" a", "curl -H \"Cookie: ?\" a"),
            ("http a Authorization:Bearer X b", "http a Authorization:Bearer ? b"),
            (r#"a -d '{"password": "X X", "n": 2}'"#, r#"a -d '{"password": "?", "n": 2}'"#),
            (r#"a "{\"api_key\":\"X\"}""#, r#"a "{\"api_key\":\"?\"}""#),
            ("a --password X --token=X --api-key 'X X'", "a --password ? --token=? --api-key '?'"),
            (
                "mysql -pX! db; mkdir -p a; sshpass -p X ssh",
                "mysql -p? db; mkdir -p a; sshpass -p ? ssh",
            ),
            ("npm config set //a.test/:_authToken X", "npm config set //a.test/:_authToken ?"),
            ("echo X | docker login --password-stdin", "echo ?| docker login --password-stdin"),
            ("psql -c \"ALTER USER a PASSWORD 'X'\"", "psql -c \"ALTER USER a PASSWORD '?'\""),
            ("python -c 'token = \"X\"'", "python -c 'token = \"?\"'"),
            ("cat > a <<'E' && b\nX <<F\nX\nE\nc <<< 'X X'", "cat > a <<'E' && b\n?\nE\nc <<< '?'"),
            ("a <<E <<-F\nX\nE\n\tX\n\tF\nb <<G\nX", "a <<E <<-F\n?\nE\n?\n\tF\nb <<G\n?"),
            ("a ghp_0123456789abcdefXX aB3dEfGh1jKlMnOpQrStX", "a ? ?"),
            ("\0a\0--password\0X X\0PW=X X\0b", "\0a\0--password\0?\0PW=?\0b"),
            ("\0sh\0-c\0A=X b <<E\nX\0c", "\0sh\0-c\0A=? b <<E\n?\0c"),
        ] {
            assert_eq!(command(text).replace(REDACTED, "?"), expected);
        }
    }

    #[test]
    fn ordinary_commands_stay_whole() {
        for text in [
            "grep -rn token src && dd if=a of=b bs=1M",
            "git checkout 0123456789abcdef0123456789abcdef01234567 -- 'a b'",
            "echo $((1 << 20)) $((a<<b))\nrm -r src",
            "V=$(curl https://a.test/b) W=\"$HOME\" deploy --token \"$TOKEN\" --no-auth -v",
            "cargo test secrets::key -- --exact; ls *.?s",
        ] {
            assert_eq!(command(text), text);
        }
    }

    proptest::proptest! {
        #[test]
        fn any_argument_list_keeps_its_length(
            text in r#"(<<|<|E|\n|\x00|é| |'|"|\\|=|:|://|\?|@|\||\$|-p|mysql|token|echo|-stdin){0,24}"#
        ) {
            proptest::prop_assert_eq!(command(&text).matches('\0').count(), text.matches('\0').count());
        }
    }
}
