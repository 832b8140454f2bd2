//! Keeps a session's `workspace_at` and its fork across a resume, as keys of its stored policy.

use std::path::PathBuf;

use serde_json::{Map, Value};
use stockade_policy::Settings;

use super::state::SessionState;
use crate::config::Config;
use crate::state::forks;
use crate::{Error, Sandbox, SessionRecord};

/// No policy file has this key.
const FORK: &str = "fork";

type Keys = Map<String, Value>;

fn keys_of(policy: Option<&str>) -> Result<Keys, Error> {
    policy.map_or(Ok(Keys::new()), serde_json::from_str).map_err(Error::invalid)
}

/// The fork that a session works in.
pub fn fork_of(record: &SessionRecord) -> Option<String> {
    Some(keys_of(record.policy.as_deref()).ok()?.get(FORK)?.as_str()?.into())
}

/// Moves a resumed session's fork from its record to its options. That fork is not made again.
pub fn take_fork(earlier: SessionRecord, sandbox: &mut Sandbox) -> Result<SessionRecord, Error> {
    let mut keys = keys_of(earlier.policy.as_deref())?;
    let own = keys.remove(FORK).and_then(|name| name.as_str().map(String::from));
    if sandbox.fork.is_some() && sandbox.fork != own {
        let place = own.map_or("the real tree".into(), |name| format!("the fork {name:?}"));
        return Err(Error::invalid(format!("session {} works in {place}", earlier.id)));
    }
    let Some(name) = own else { return Ok(earlier) };
    forks::of(&Config::locate(sandbox)?.places).open(&name).map_err(Error::history)?;
    sandbox.fork = Some(name);
    Ok(SessionRecord { policy: Some(Value::Object(keys).to_string()), ..earlier })
}

/// The session's policy comes ahead of the flags, as for every other setting. A resumed session
/// keeps its path, which its virtualenvs and its shells' state have in them.
pub fn apply(earlier: Option<&SessionRecord>, sandbox: &mut Sandbox) -> Result<(), Error> {
    let in_policy = sandbox.session_policy.as_ref().and_then(|it| it.workspace_at.clone());
    let mut asked = in_policy.into_iter().chain(sandbox.workspace_at.take());
    let Some(earlier) = earlier else {
        sandbox.workspace_at = asked.next();
        return Ok(());
    };
    let own = stored(earlier)?;
    if let Some(asked) = asked.find(|asked| *asked != own) {
        let id = &earlier.id;
        return Err(Error::invalid(format!(
            "session {id} has its workspace at {own:?}, not at {asked:?}"
        )));
    }
    sandbox.workspace_at = Some(own);
    Ok(())
}

fn stored(SessionRecord { policy, workspace, .. }: &SessionRecord) -> Result<PathBuf, Error> {
    let settings = policy.as_deref().map(|json| Settings::from_json(workspace, json));
    let settings = settings.transpose().map_err(Error::invalid)?;
    Ok(settings.and_then(|it| it.workspace_at).unwrap_or_else(|| workspace.clone()))
}

/// The policy to store for a session that was opened with this one.
pub fn add_to(
    policy: Option<String>,
    state: &SessionState,
    sandbox: &Sandbox,
) -> Result<Option<String>, Error> {
    let is_placed = state.placed_at != state.workspace;
    if !is_placed && sandbox.fork.is_none() {
        return Ok(policy);
    }
    let mut keys = keys_of(policy.as_deref())?;
    if is_placed {
        let path = serde_json::to_value(&state.placed_at).map_err(Error::invalid)?;
        keys.insert("workspace_at".into(), path);
    }
    keys.extend(sandbox.fork.clone().map(|name| (FORK.into(), name.into())));
    Ok(Some(Value::Object(keys).to_string()))
}
