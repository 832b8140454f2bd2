//! Turns a parser's error into one line that says where, and what was probably meant.

use std::path::Path;

use serde_json::Value;

use super::policy_schema;
use crate::error::Invalid;

pub fn from_toml(path: &Path, text: &str, error: &toml::de::Error) -> Invalid {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = before.split('\n').count();
    let has_curly_quotes =
        text.split('\n').nth(line - 1).is_some_and(|line| line.contains(['“', '”', '‘', '’']));
    let hint = if has_curly_quotes { "; use straight quotes" } else { "" };
    Invalid(format!("{}:{line}: {}{hint}", path.display(), with_suggestion(error.message())))
}

/// serde writes "unknown field `a`, expected one of `b`, `c`", and the same of a variant.
fn with_suggestion(message: &str) -> String {
    let message = message.trim().replace('\n', ", ");
    let kinds = [("unknown field `", "key"), ("unknown variant `", "value")];
    let unknown =
        kinds.into_iter().find_map(|(start, kind)| Some((message.strip_prefix(start)?, kind)));
    let Some(((typed, expected), kind)) =
        unknown.and_then(|(rest, kind)| Some((rest.rsplit_once("`, expected")?, kind)))
    else {
        return message;
    };
    let lower = typed.to_lowercase();
    let likeness = |name: &&str| {
        strsim::jaro_winkler(&lower, name) + f64::from(lower.ends_with(&format!("_{name}")))
    };
    let nearest =
        expected.split('`').skip(1).step_by(2).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let advice = where_key_belongs(typed)
        .filter(|_| kind == "key")
        .or(nearest.map(|name| format!("did you mean `{name}`?")));
    format!("unknown {kind} `{typed}`; {}", advice.unwrap_or_default())
}

/// For a key that is valid elsewhere.
fn where_key_belongs(key: &str) -> Option<String> {
    let schema = policy_schema();
    let top = schema["properties"].as_object()?;
    if top.contains_key(key) {
        return Some(format!("`{key}` belongs at the top, before any table"));
    }
    let has_it = |table: &Value| {
        let definition =
            table["$ref"].as_str().and_then(|name| schema.pointer(name.strip_prefix('#')?));
        definition.is_some_and(|table| table["properties"].get(key).is_some())
    };
    top.iter()
        .find(|(_, table)| has_it(table))
        .map(|(name, _)| format!("`{key}` belongs under [{name}]"))
}
