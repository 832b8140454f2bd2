//! Keeps a session's `workspace_at` across a resume, as a key of its stored policy.

use std::path::PathBuf;

use serde_json::{Map, Value};
use stockade_policy::Settings;

use super::state::SessionState;
use crate::{Error, Sandbox, SessionRecord};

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
pub fn add_to(policy: Option<String>, state: &SessionState) -> Result<Option<String>, Error> {
    if state.workspace_at == state.workspace {
        return Ok(policy);
    }
    let keys = policy.as_deref().map(serde_json::from_str).transpose().map_err(Error::invalid)?;
    let mut keys: Map<String, Value> = keys.unwrap_or_default();
    let path = serde_json::to_value(&state.workspace_at).map_err(Error::invalid)?;
    keys.insert("workspace_at".into(), path);
    Ok(Some(Value::Object(keys).to_string()))
}
