//! Recognises harmless content under a name that secrets have too. What is not recognised stays
//! hidden.

use std::path::Path;

use serde_json::Value;
use stockade_policy::credentials::{has_credential, is_credential_name, is_switch};

const TRANSLATION_FOLDERS: &[&str] = &[
    "i18n",
    "l10n",
    "lang",
    "langs",
    "languages",
    "locale",
    "locales",
    "messages",
    "translations",
];

/// Under these keys, a manifest or a workflow says what it is, and holds no data.
#[rustfmt::skip]
const STRUCTURE: &[&str] = &[
    "$schema", "$type", "apiVersion", "app", "branches", "contents", "fetch-depth", "kind", "name", "namespace", "on",
    "runs-on", "type", "uses",
];

const CODE: &[&str] =
    &["class ", "def ", "fn ", "func ", "function", "import ", "resource ", "=> {", "() {"];

/// Whether every value in a JSON or YAML file is a phrase, or refers to a value kept elsewhere.
pub(super) fn is_harmless_data(path: &Path, text: &str) -> bool {
    let (text, mut values) = (text.trim_start_matches('\u{feff}'), Vec::new());
    let json = serde_json::from_str::<Value>(text);
    let is_yaml = path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    match &json {
        Ok(json) => add_values("", json, &mut values),
        Err(_) if is_yaml => values.extend(text.lines().filter_map(yaml_value)),
        Err(_) => return false,
    }
    let mut folders = path.ancestors().skip(1).take(3).filter_map(|it| it.file_name()?.to_str());
    let is_translation = folders.any(|name| TRANSLATION_FOLDERS.contains(&name));
    let has_sentences =
        values.iter().filter(|it| is_phrase(it.1) && it.1.contains(' ')).count() > 1;
    let is_harmless = |&(key, value): &(&str, &str)| {
        let is_label = value.starts_with(|it: char| !it.is_ascii_lowercase())
            && (has_sentences || !is_credential_name(key));
        is_switch(value)
            || is_reference(value)
            || is_translation && value.strip_suffix("@example.com").is_some_and(is_phrase)
            || is_phrase(value) && (is_translation || is_label)
            || STRUCTURE.contains(&key) && !has_credential(value)
    };
    !values.is_empty() && values.iter().all(is_harmless)
}

fn add_values<'a>(key: &'a str, value: &'a Value, values: &mut Vec<(&'a str, &'a str)>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, it)| add_values(key, it, values)),
        Value::Array(items) => items.iter().for_each(|it| add_values(key, it, values)),
        Value::String(text) => values.push((key, text)),
        // It may be a PIN.
        Value::Number(_) => values.push((key, "0000")),
        Value::Bool(_) | Value::Null => {}
    }
}

/// A comment, or a line of a block, counts as a value with no key.
fn yaml_value(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().trim_start_matches(['-', '#', ' ']);
    let (key, value) = match line.split_once(": ") {
        Some(pair) if !line.starts_with("{{") => pair,
        _ if line.ends_with(':') => return None,
        _ => ("", line),
    };
    Some((key, value.trim().trim_matches(['"', '\'']))).filter(|it| !matches!(it.1, "" | "|" | ">"))
}

fn is_reference(value: &str) -> bool {
    let flags = [("{{", "}}"), ("${", "}"), ("<%=", "%>")];
    // A default could be the real value.
    let has_default = ["default ", ":-", "||"].iter().any(|it| value.contains(it));
    flags.iter().any(|(start, end)| value.starts_with(start) && value.ends_with(end))
        && !has_default
        && !has_credential(value)
        || value.starts_with("ENC[") && value.ends_with(']')
}

/// Whether it is made of a language's words. One word alone must be spelled as a label is.
fn is_phrase(text: &str) -> bool {
    let words = || text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let is_plain =
        |word: &str| word.len() <= 32 && word.bytes().skip(1).all(|it| it.is_ascii_lowercase());
    let is_word = |word: &str| {
        is_plain(word)
            || word.len() <= 4
            || word.len() <= 16 && word.bytes().all(|it| it.is_ascii_alphabetic())
    };
    let has_letter = text.contains(char::is_alphabetic) && !has_credential(text);
    match text.trim().contains(' ') || !text.is_ascii() {
        true => has_letter && words().all(is_word),
        false => {
            has_letter
                && words().count() <= 3
                && words().all(|word| is_plain(word) || matches!(word, "OK" | "ID" | "2FA"))
                && !text.contains(['_', '=', '@', '$', '#', '*', '+'])
        }
    }
}

/// Whether it is a program, in which no credential is assigned.
pub(super) fn is_harmless_code(text: &str) -> bool {
    let assigns = |line: &str| {
        let parts = Vec::from_iter(line.split(['"', '\'']));
        (1..parts.len()).step_by(2).any(|at| {
            let (before, value) = (parts[at - 1].trim_end(), parts[at]);
            // The name may be in quotes too.
            let named = parts[at.saturating_sub(2)..at].concat();
            let name = named
                .rsplit(|it: char| !it.is_alphanumeric() && it != '_')
                .find(|it| !it.is_empty());
            let is_constant = name.is_some_and(|it| !it.contains(char::is_lowercase));
            has_credential(value)
                || before.ends_with(['=', ':', ',', '>'])
                    && !value.is_empty()
                    && !value.starts_with('$')
                    && (name.is_some_and(is_credential_name) || is_constant && value.len() >= 16)
        })
    };
    CODE.iter().any(|word| text.contains(word)) && !text.lines().any(assigns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn translations_and_templates_are_told_from_logins() {
        for (path, text, is_harmless) in [
            ("de/auth.json", r#"{"login": "Anmelden"}"#, true),
            (
                "locales/de/auth.json",
                r#"{"password": "Passwort", "or": "oder", "m": "du@example.com", "a": ["ログイン"]}"#,
                true,
            ),
            (
                "auth.json",
                r#"{"password": "Password", "a": "Sign in with GitHub", "b": "Hi, {{name}}!"}"#,
                true,
            ),
            ("secrets.yaml", "kind: Secret\ndata:\n  token: {{ .Values.token | b64enc }}\n", true),
            ("auth.json", r#"{"user": "Bob", "password": "Sunshine"}"#, false),
            ("auth.json", r#"{"a": "correct horse battery staple"}"#, false),
            ("locales/auth.json", r#"{"a": "CANARY"}"#, false),
            ("locales/auth.json", r#"{"a": "hunter2"}"#, false),
            ("auth.json", r#"{"pin": 1234}"#, false),
            ("auth.json", "Words", false),
            ("secrets.yaml", "token=Abc", false),
            ("secrets.yaml", "kind: Secret\ndata:\n  a: aGk=\n", false),
            ("secrets.yaml", "a: ${A:-b}\n", false),
        ] {
            assert_eq!(is_harmless_data(path.as_ref(), text), is_harmless, "{text}");
        }
    }

    #[test]
    fn code_is_told_from_a_list_of_keys() {
        assert!(is_harmless_code("import os\ndef token():\n    return os.environ['TOKEN']\n"));
        for text in ["KEY = 'x'", "import os\nAPI_KEY = 'x'", "import a\nb = {'password': 'x'}"] {
            assert!(!is_harmless_code(text), "{text}");
        }
    }
}
