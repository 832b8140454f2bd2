//! What a coding agent needs to run whole in a sandbox.

mod seed;

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;
use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::{AgentPreset, Host, Kind, Policy};

pub use self::seed::seed;
use crate::state::WorkspaceState;

/// A tool call's description is cut to this many characters.
const MAX_DESCRIPTION: usize = 2000;

/// Shows the folder that is kept for the agent, in place of the user's where that is possible.
pub fn add_folder(agent: &AgentPreset, host: &dyn Host, policy: &mut Policy) {
    let usual = policy.places.user.home.join(agent.folder);
    let found = host.locate(&usual);
    // The agent's own program may be installed in there.
    let is_free = !policy.files.has_rules_under(&found.real)
        && found.real.parent().and_then(|home| policy.files.effect_at(home))
            == Some(&Effect::Discarded)
        && matches!(policy.files.effect_at(&found.real), Some(Effect::Discarded | Effect::Secret));
    let kept = Effect::Kept(WorkspaceState::of(&policy.places).agent(agent.name));
    let rule = Rule::built_in(kept, Some(Kind::Folder), format!("--agent {}", agent.name));
    let place = if is_free {
        policy.files.show(found, rule);
        usual
    } else {
        let place = Path::new(system::GENERATED).join(agent.folder);
        policy.files.insert(&place, rule);
        place
    };
    policy.env.set(agent.variable, place.parent().filter(|_| agent.names_parent).unwrap_or(&place));
}

/// `argv` with the preset's arguments, if it starts the agent itself.
pub fn arguments(agent: &AgentPreset, argv: &[OsString]) -> Option<Vec<OsString>> {
    let (program, rest) = argv.split_first()?;
    let added = agent.arguments.iter().map(OsString::from);
    (Path::new(program).file_name()? == agent.name)
        .then(|| [program.clone()].into_iter().chain(added).chain(rest.iter().cloned()).collect())
}

/// Names the tool call that a confined agent's hook has told of. What it writes is left out.
pub fn describe_call(input: &[u8]) -> Option<String> {
    let call: Value = serde_json::from_slice(input).ok()?;
    let (tool, arguments) = (call["tool_name"].as_str()?, call["tool_input"].as_object()?);
    let subject = ["command", "file_path", "notebook_path"]
        .iter()
        .find_map(|it| arguments.get(*it)?.as_str());
    let text = subject.map_or(tool.into(), |subject| format!("{tool}: {subject}"));
    Some(text.chars().take(MAX_DESCRIPTION).collect())
}
