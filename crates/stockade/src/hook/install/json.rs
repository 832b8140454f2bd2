//! Changes an agent's JSON settings, and keeps their comments, order and layout.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use crate::Agent;

pub struct JsonSettings {
    root: CstRootNode,
    top: CstObject,
    agent: Agent,
}

impl JsonSettings {
    /// It takes only what the agent does, which would otherwise run without the hook.
    pub fn parse(text: &str, agent: Agent) -> Result<Self, String> {
        let options = ParseOptions {
            allow_comments: agent == Agent::Gemini,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let root = CstRootNode::parse(text, &options)
            .map_err(|cause| format!("{cause}, so {agent} would not read it"))?;
        let top = root.object_value_or_create().ok_or("it is not a JSON object")?;
        Ok(Self { root, top, agent })
    }

    pub fn text(&self) -> String {
        self.root.to_string()
    }

    pub fn is(&self, pointer: &str, value: bool) -> bool {
        self.top.to_serde_value().is_some_and(|all| all.pointer(pointer) == Some(&value.into()))
    }

    /// Fails if a setting turns hooks off.
    pub fn refuse(&self, pointer: &str, value: bool) -> Result<(), String> {
        let name = pointer[1..].replace('/', ".");
        match self.is(pointer, value) {
            true => Err(format!("no hook runs while `{name}` is {value}; remove that first")),
            false => Ok(()),
        }
    }

    /// The list at `outer.inner`, which is made if need be.
    fn list(&self, outer: &str, inner: &str) -> Result<CstArray, String> {
        // The agent would read the last, and the first would get the change.
        let require_one = |object: &CstObject, name: &str| {
            let all = object.properties().into_iter().filter_map(|it| it.decoded_name());
            (all.filter(|it| it == name).count() < 2)
                .then_some(())
                .ok_or(format!("it has `{name}` twice"))
        };
        require_one(&self.top, outer)?;
        let object = self.top.object_value_or_create(outer);
        let object = object.ok_or(format!("`{outer}` is not an object"))?;
        require_one(&object, inner)?;
        object.array_value_or_create(inner).ok_or(format!("`{outer}.{inner}` is not a list"))
    }

    /// Puts each group in the place of Stockade's earlier hooks for its event. Gives their indexes.
    pub fn set_hooks(&self, groups: &[(&str, Value)]) -> Result<Vec<usize>, String> {
        let set = |(event, wanted): &(&str, Value)| {
            let (list, mut place) = (self.list("hooks", event)?, None);
            for group in list.elements().iter().filter_map(CstNode::as_object) {
                let handlers = group.array_value("hooks").map(|it| it.elements());
                let (own, others): (Vec<_>, Vec<_>) =
                    handlers.into_iter().flatten().partition(|it| self.is_own(it, wanted));
                if own.is_empty() || !others.is_empty() {
                    own.into_iter().for_each(CstNode::remove);
                } else if place.is_some() {
                    group.remove();
                } else if group.to_serde_value().as_ref() == Some(wanted) {
                    place = Some(CstNode::from(group));
                } else {
                    place = group.replace_with(input(wanted));
                }
            }
            let place = place.unwrap_or_else(|| list.append(input(wanted)));
            Ok(place.element_index().unwrap_or_default())
        };
        groups.iter().map(set).collect()
    }

    /// Whether a handler calls this agent's hook, of any Stockade and with any options.
    fn is_own(&self, handler: &CstNode, wanted: &Value) -> bool {
        let handler = handler.to_serde_value().unwrap_or_default();
        let arguments = handler["args"].as_array().into_iter().flatten();
        let parts = [&handler["command"]].into_iter().chain(arguments).filter_map(Value::as_str);
        let words = parts.flat_map(str::split_whitespace).map(|it| it.trim_matches(['\'', '"']));
        let (words, agent) = (Vec::from_iter(words), self.agent.to_string());
        let command = wanted["hooks"][0]["command"].as_str().unwrap_or_default();
        let is_stockade = |program: &str| {
            program.rsplit('/').next().is_some_and(|name| name.starts_with("stockade"))
                || program.contains('/') && command.contains(&format!("{program} hook"))
        };
        words.windows(3).any(|it| is_stockade(it[0]) && it[1] == "hook" && it[2] == agent)
    }

    /// Adds Claude Code's allow rules, in the place of those for a Stockade at another path.
    pub fn allow(&self, rules: &[String]) -> Result<(), String> {
        let (list, mut missing) = (self.list("permissions", "allow")?, rules.to_vec());
        for element in list.elements() {
            let Some(Value::String(rule)) = element.to_serde_value() else { continue };
            missing.retain(|it| *it != rule);
            if rule.contains("stockade") && rule.ends_with(" hook run *)") && !rules.contains(&rule)
            {
                element.remove();
            }
        }
        missing.into_iter().for_each(|rule| drop(list.append(CstInputValue::String(rule))));
        Ok(())
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(all) => CstInputValue::Array(all.iter().map(input).collect()),
        // Backward, `matcher` and `type` come first, as people write them.
        Value::Object(all) => {
            CstInputValue::Object(all.iter().rev().map(|it| (it.0.clone(), input(it.1))).collect())
        }
    }
}
