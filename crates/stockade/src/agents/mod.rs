//! Coding agents: one that runs whole in a sandbox, and Claude Code's hook.

mod hook;
mod import;
mod seed;

use std::ffi::OsString;
use std::path::Path;

use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::{AgentPreset, Host, Kind, Policy};

pub use self::hook::{ClaudeHook, describe_call};
pub use self::import::ImportedPolicy;
pub use self::seed::seed;
use crate::resolve::Request;
use crate::{Agent, Sandbox};

impl Sandbox {
    /// Adds what a whole coding agent needs: its hosts, its login, and a folder of its own that no
    /// unconfined run reads. Its own sandbox is turned off, and its runs are recorded.
    pub fn agent(self, agent: Agent) -> Self {
        Self { agent: Some(AgentPreset::of(agent)), ..self.record() }
    }
}

/// Shows the folder that is kept for the agent, in place of the user's where that is possible.
pub fn house(agent: &AgentPreset, request: &Request, policy: &mut Policy) {
    let usual = request.places.user.home.join(agent.folder);
    let found = request.host.locate(&usual);
    // The agent's own program may be installed in there.
    let is_free = !policy.files.has_rules_under(&found.real)
        && found.real.parent().and_then(|home| policy.files.effect_at(home))
            == Some(&Effect::Discarded)
        && matches!(policy.files.effect_at(&found.real), Some(Effect::Discarded | Effect::Secret));
    let kept = Effect::Kept(request.state.agent(agent.name));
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
