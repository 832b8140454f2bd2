//! An object of the settings, whose keys are taken out as they are understood.

use jsonc_parser::ParseOptions;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Invalid, refuse};
use crate::text::decode;

const COMMENTS: &[&str] = &["comment", "description", "note"];

pub struct Section {
    /// The keys that lead here, each with its dot.
    prefix: String,
    keys: Map<String, Value>,
}

impl Section {
    pub fn parse(content: &[u8]) -> Result<Self, Invalid> {
        let text = decode(content).map_err(|(line, why)| Invalid(format!("line {line}: {why}")))?;
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            ..ParseOptions::default()
        };
        match jsonc_parser::parse_to_serde_value(&text, &options) {
            Ok(Value::Object(keys)) => Ok(Self { prefix: String::new(), keys }),
            Ok(_) => refuse!("it is not a JSON object"),
            Err(cause) => refuse!("it is not a JSON object: {cause}"),
        }
    }

    pub fn name(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.contains_key(key)
    }

    pub fn take<T: DeserializeOwned + Default>(&mut self, key: &str) -> Result<T, Invalid> {
        let value = self.keys.remove(key).map_or_else(|| Ok(T::default()), serde_json::from_value);
        value.map_err(|cause| Invalid(format!("{}: {cause}", self.name(key))))
    }

    /// Takes a key, and tells whether it asked for anything.
    pub fn take_if_set(&mut self, key: &str) -> bool {
        self.keys.remove(key).is_some_and(|value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::Array(list) => !list.is_empty(),
            _ => true,
        })
    }

    pub fn section(&mut self, key: &str) -> Result<Self, Invalid> {
        Ok(Self { prefix: self.name(key) + ".", keys: self.take(key)? })
    }

    pub fn sections(&mut self, key: &str) -> Result<Vec<Self>, Invalid> {
        let all = self.take::<Vec<_>>(key)?.into_iter().enumerate();
        Ok(all
            .map(|(at, keys)| Self { prefix: format!("{}[{at}].", self.name(key)), keys })
            .collect())
    }

    /// The names of the keys that are left, but for the `irrelevant` and those that hold a comment.
    pub fn unknown(&self, irrelevant: &[&str]) -> Vec<String> {
        let is_comment =
            |key: &str| key.starts_with(['_', '$', '/', '#']) || COMMENTS.contains(&key);
        let left = self.keys.keys().filter(|key| !irrelevant.contains(&key.as_str()));
        left.filter(|key| !is_comment(key)).map(|key| self.name(key)).collect()
    }

    /// Refuses those.
    pub fn finish(self, irrelevant: &[&str]) -> Result<(), Invalid> {
        match self.unknown(irrelevant).first() {
            Some(key) => refuse!("the key {key:?} is unknown, and may be a restriction"),
            None => Ok(()),
        }
    }
}
