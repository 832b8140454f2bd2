//! Copies of a project's settings files without their secrets. Only what is plainly harmless is
//! kept.

pub mod dotenv;
mod npmrc;
pub(crate) mod tool_config;

use crate::builtin::credentials::{has_credential, has_token, is_credential_name};
use crate::builtin::secret_names::Syntax;
use crate::builtin::toolchains::ConfigFormat;
use tool_config::scrub;

/// Takes the place of a value.
pub const PLACEHOLDER: &str = "stockade-stand-in";

/// A file without its secrets.
#[derive(Debug, Default)]
pub struct Redacted {
    /// The copy.
    pub text: String,
    /// Whether the file may hold a secret at all.
    pub lacks_any: bool,
}

/// What is known of a dotenv file's variables from elsewhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct Known<'a> {
    /// The text of the example that git holds.
    pub example: &'a str,
    /// The variables that the proxy fills in, with the placeholder of each.
    pub placeholders: &'a [(String, String)],
}

/// Gives `None` unless it is text.
pub fn redact(content: &[u8], syntax: Syntax, known: Known<'_>) -> Option<Redacted> {
    let text = str::from_utf8(content).ok().filter(|text| !text.contains('\0'))?;
    let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    Some(match syntax {
        Syntax::Dotenv | Syntax::Envrc => dotenv::redact(text, syntax == Syntax::Envrc, known),
        Syntax::Ini => npmrc::redact(text, '='),
        Syntax::Yaml => npmrc::redact(text, ':'),
        Syntax::Toml => {
            let copy = String::from_utf8(scrub(text.as_bytes(), ConfigFormat::Lines)).ok()?;
            Redacted { lacks_any: copy != *text, text: copy }
        }
    })
}

/// Whether a comment or a command has no more than words, paths and flags.
fn is_plain_text(line: &str) -> bool {
    let is_short = |word: &str| word.len() < 16 || !word.contains(|it: char| it.is_ascii_digit());
    !line.contains('=')
        && !has_credential(line)
        && line.split(|it: char| !it.is_alphanumeric()).all(is_short)
        && !line.split_whitespace().any(is_credential_name)
}

/// A URL with no login, query or long name in its path.
fn is_plain_url(value: &str) -> bool {
    let is_short = |word: &str| word.len() < 20 && !has_token(word);
    value.split_once("://").is_some_and(|(scheme, rest)| {
        scheme.bytes().all(|it| it.is_ascii_lowercase() || it == b'+')
            && rest.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._/:".contains(&it))
            && rest.split(['/', '.']).all(is_short)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(text: &str, syntax: Syntax) -> (String, bool) {
        let placeholders = [("API".into(), "filled".into())];
        let known = Known { example: "NAME=demo\nOTHER=demo\n", placeholders: &placeholders };
        let Redacted { text, lacks_any } = redact(text.as_bytes(), syntax, known).unwrap();
        (text.replace(PLACEHOLDER, "?"), lacks_any)
    }

    #[test]
    fn dotenv_keeps_its_keys_and_what_is_harmless() {
        for (text, expected) in [
            ("\u{feff}A=true\r\nWEB_PORT = 3000 # X\r\n# B=X\n", "A=true\nWEB_PORT=3000\n"),
            ("export A='X'\nB=\nPIN=1234\nPASSPORT=12\n", "export A=?\nB=\nPIN=?\nPASSPORT=?\n"),
            ("NAME=demo\nOTHER=X\nTHIRD=demo\nAPI=X", "NAME=demo\nOTHER=?\nTHIRD=?\nAPI=filled\n"),
            ("A=\"X\nB=X\\\"\nVITE_C=X\"\nD=no", "A=?\nD=no\n"),
            ("A='X\nVITE_B=X", "A=?\n"),
            ("A=X\\\nVITE_B=X\nVITE_C=c D=X", "A=?\nVITE_C=?\n"),
            ("A=-----BEGIN X\nXXXX=\n-----END X\nB=1\nXXXXaaaa1111XXXXaaaa1111=", "A=?\nB=1\n"),
            (
                "VITE_A=\"a b\"\nVITE_SECRET=X\nVITE_B=sk-X12345678",
                "VITE_A=\"a b\"\nVITE_SECRET=?\nVITE_B=?\n",
            ),
            ("A=postgres://u:X@localhost/a\nB=X://a", "A=postgres://?.invalid\nB=?\n"),
            (
                "A=http://localhost:3000/api\nB=https://a.test/X",
                "A=http://localhost:3000/api\nB=https://?.invalid\n",
            ),
            (
                "TOKEN_MINUTES=30\nA_RATE=0.1\nTOKEN_MAX=12",
                "TOKEN_MINUTES=30\nA_RATE=0.1\nTOKEN_MAX=?\n",
            ),
            (
                "TZ=Europe/Oslo\nA=localhost,*\nB=localhost,X",
                "TZ=Europe/Oslo\nA=localhost,*\nB=?\n",
            ),
            ("A=sqlite:///./a.db\nB=file:a?k=X", "A=sqlite:///./a.db\nB=?\n"),
            ("A=mongodb+srv://X\nB=mysql+X://a", "A=mongodb+srv://?.invalid\nB=?\n"),
            ("A=[\"https://X\"]\nB=X@a.test", "A='[\"https://?.invalid\"]'\nB=?@example.com\n"),
            ("VITE_A=a b\rB=X\rVITE_C=\"$(a X)\"", "VITE_A=a b\nB=?\nVITE_C=?\n"),
            ("VITE_A_PW=X\nVITE_KEY=pk_1", "VITE_A_PW=?\nVITE_KEY=pk_1\n"),
            ("NODE_ENV=test\nPASSWORD=test\nX", "NODE_ENV=test\nPASSWORD=?\n"),
        ] {
            assert_eq!(copy(text, Syntax::Dotenv).0, expected, "{text}");
        }
        let nested = format!("A={}", "[\"".repeat(100_000));
        assert_eq!(copy(&nested, Syntax::Dotenv).0, "A='[\"?\"]'\n");
        assert!(redact(b"A\0=\0X\0", Syntax::Dotenv, Known::default()).is_none());
    }

    /// Reading the example again for each variable would take hours here.
    #[test]
    fn a_long_example_keeps_each_of_its_values() {
        let text = String::from_iter((0..30_000).map(|number| format!("A{number}=b\n")));
        let known = Known { example: &text, ..Known::default() };
        assert!(redact(text.as_bytes(), Syntax::Dotenv, known).unwrap().text == text);
    }

    #[test]
    fn settings_with_no_secret_are_told_from_the_others() {
        for (syntax, text, expected) in [
            (Syntax::Envrc, "# Tools\nuse flake\nexport PATH=$PWD/bin:$PATH\n", None),
            (Syntax::Envrc, "layout python\nexport K=X\n", Some("layout python\nexport K=?\n")),
            (Syntax::Envrc, "A=$(printf X)\nB=$U:X\nC='$X'", Some("A=?\nB=?\nC=?\n")),
            (Syntax::Toml, "[tools]\nnode = '22'\n", None),
            (Syntax::Toml, "[env]\nA = 'X'\n[tools]\n", Some("[env]\n[tools]\n")),
            (Syntax::Envrc, "true && export K=X\n", Some("")),
            (
                Syntax::Ini,
                "save-exact=true\n@a:registry=https://r.test/\n//r.test/:_authToken=${T}\n",
                None,
            ),
            (
                Syntax::Ini,
                "node-linker=hoisted\n//r.test/:_authToken=X\nk=X\nX",
                Some("node-linker=hoisted\nk=?\n"),
            ),
            (
                Syntax::Ini,
                "registry=https://u:X@r.test/\n; _auth=X\n",
                Some("registry=https://r.test/\n"),
            ),
            (Syntax::Yaml, "nodeLinker: node-modules\nplugins:\n  - path: .yarn/a.cjs\n", None),
            (Syntax::Yaml, "a:\n  npmAuthToken: >\n    X\n  b: 1 # X=X\n", Some("a:\n  b: 1\n")),
        ] {
            let (text, lacks_any) = copy(text, syntax);
            assert_eq!(lacks_any.then_some(&*text), expected, "{text}");
        }
    }
}
