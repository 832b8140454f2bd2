//! Codex needs its rules, its hooks, its trust in those, and its own sandbox turned off.

use std::path::Path;

use serde_json::{Value, json};
use stockade_policy::latest;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::Installation;
use super::json::JsonSettings;
use crate::agents::codex::{fingerprint, trust_key};
use crate::config::Config;
use crate::hook::Hook;
use crate::hook::words::{RULES_HEADING, text};
use crate::host::read_small;
use crate::{Agent, Error, ErrorCode, Mode};

/// A hook can't ask Codex for a prompt, but a rule for this flag of `stockade hook run` can.
pub const PROMPT_FLAG: &str = "--prompted";

const RULES: &str = "rules/stockade.rules";
const NO_SANDBOX: &str = "danger-full-access";
const NO_SANDBOX_NOTE: &str = " # Stockade's hook confines commands. Remove this line with it.";

fn rules(hook: &Hook) -> Result<String, Error> {
    let start = ["exec", text(&hook.program)?, "hook", "run"];
    let rule = |words: &[&str], decision| {
        format!("prefix_rule(pattern={}, decision=\"{decision}\")\n", json!(words))
    };
    let prompted = rule(&[&start[..], &[PROMPT_FLAG]].concat(), "prompt");
    Ok([RULES_HEADING, &rule(&start, "allow"), &rule(&["exit"], "allow"), &prompted].concat())
}

/// Without that rule the command would run unasked.
pub fn require_prompt_rule(hook: &Hook, why: &str) -> Result<(), Error> {
    if read_small(&hook.agents_folder()?.join(RULES)).ok() == Some(rules(hook)?.into()) {
        return Ok(());
    }
    let remedy = "Codex can ask only after `stockade hook install codex`";
    Err(Error::new(ErrorCode::Denied, format!("{why}, and {remedy}")))
}

pub fn plan(
    hook: &Hook,
    plan: &mut Installation,
    folder: &Path,
    groups: &[(&str, Value)],
) -> Result<(), Error> {
    let (rules, hooks, mut places) = (rules(hook)?, folder.join("hooks.json"), Vec::new());
    plan.edit(&folder.join(RULES), |_| Ok(rules))?;
    plan.edit(&hooks, |text| {
        let settings = JsonSettings::parse(text, Agent::Codex)?;
        places = settings.set_hooks(groups)?;
        Ok(settings.text())
    })?;
    let trust = groups.iter().zip(places).map(|((event, group), place)| {
        (trust_key(&hooks, event, place, 0), fingerprint(event, group, 0))
    });
    let layers =
        Config::load(&hook.sandbox).map_or(vec![hook.sandbox.settings.clone()], |it| it.layers);
    let mode = latest(&layers, |layer| layer.mode);
    // Last, so that the sandbox stays on if any of the rest fails.
    plan.edit(&folder.join("config.toml"), |text| configure(text, trust, mode))?;
    plan.warnings.push("Stockade takes the place of Codex's own sandbox; if you remove the hook, remove `sandbox_mode` too".into());
    Ok(())
}

fn configure(
    text: &str,
    trust: impl Iterator<Item = (String, String)>,
    mode: Option<Mode>,
) -> Result<String, String> {
    let mut config: DocumentMut = text.parse().map_err(|cause| format!("{cause}"))?;
    let unchanged = config.to_string();
    let feature = |name| config.get("features")?.get(name)?.as_bool();
    if feature("hooks").or(feature("codex_hooks")) == Some(false) {
        return Err("no hook runs while `features.hooks` is false; remove that first".into());
    }
    if config.contains_key("default_permissions") {
        return Err("Stockade would take the place of `default_permissions`; move its restrictions to Stockade's policy, and remove it".into());
    }
    let sandbox = config.get("sandbox_mode").and_then(Item::as_str);
    if sandbox == Some("read-only") && mode.is_none() {
        return Err("its `sandbox_mode` is read-only; pass `--mode read-only` to keep that, or `--mode workspace-write`".into());
    }
    if sandbox != Some(NO_SANDBOX) {
        let earlier = config.get("sandbox_mode").and_then(Item::as_value);
        let comment = earlier.and_then(|it| it.decor().suffix()?.as_str()).unwrap_or_default();
        let value = toml_edit::Value::from(NO_SANDBOX);
        config["sandbox_mode"] = value.decorated(" ", format!("{comment}{NO_SANDBOX_NOTE}")).into();
    }
    for (key, hash) in trust {
        let state =
            ["hooks", "state", &key].into_iter().try_fold(config.as_table_mut() as _, table)?;
        // A hook that was switched off there would leave no sandbox at all.
        state.remove("enabled");
        if state.get("trusted_hash").and_then(Item::as_str) != Some(&hash) {
            state.insert("trusted_hash", toml_edit::value(hash));
        }
    }
    // The library writes plain line ends.
    Ok(match config.to_string() {
        changed if changed == unchanged => text.into(),
        changed if text.contains("\r\n") => changed.replace("\r\n", "\n").replace('\n', "\r\n"),
        changed => changed,
    })
}

fn table<'a>(outer: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike, String> {
    if !outer.contains_key(name) {
        let mut new = Table::new();
        new.set_implicit(true);
        outer.insert(name, new.into());
    }
    outer.get_mut(name).and_then(Item::as_table_like_mut).ok_or(format!("`{name}` is not a table"))
}
