//! A target for `fuzz/run`.

use serde_json::{Value, json};

use super::install::json::JsonSettings;
use super::patch;
use crate::Agent;
use crate::patch::Format;

/// The hook knows of each file that a patch of Codex's changes. An agent's settings have the hook
/// once it is installed, and a second time changes nothing.
pub fn hook(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let named = patch::parse(&text);
    patch::explains(&Vec::from_iter(&named), input, b"");
    for change in crate::patch::parse(text.as_bytes()).unwrap_or_default() {
        let is_named = named.iter().any(|it| change.path.as_os_str() == it.path);
        assert!(is_named || change.format != Format::ApplyPatch, "{change:?}");
    }

    for agent in [Agent::Claude, Agent::Gemini] {
        let group = json!({ "hooks": [{ "command": format!("/bin/stockade hook {agent}") }] });
        let install = |text: &str| {
            let settings = JsonSettings::parse(text, agent)?;
            settings.set_hooks(&[("Before", group.clone())])?;
            settings.allow(&["Bash(/bin/stockade hook run *)".into()]).map(|()| settings.text())
        };
        let Ok(installed) = install(&text) else { continue };
        assert_eq!(install(&installed).as_ref(), Ok(&installed));
        if serde_json::from_str::<Value>(&text).is_ok() {
            let read: Value = serde_json::from_str(&installed).expect("it is still JSON");
            assert!(read["hooks"]["Before"].as_array().is_some_and(|it| it.contains(&group)));
        }
    }
}
