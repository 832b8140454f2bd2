//! Gives a command the guard's `git`, where its repositories' config files can't be replaced.

use stockade_guard::{GitWrapper, Guard};
use stockade_policy::Policy;
use stockade_policy::files::Effect;

/// Call it once the policy has no mounts. Without the wrapper, those files are simply read-only.
pub fn add(guard: &mut Guard, policy: &mut Policy) {
    let GitWrapper { programs, socket } = match guard.wrap_git() {
        Ok(Some(wrapper)) => wrapper,
        Ok(None) => return,
        Err(cause) => {
            return policy.warnings.push(format!("git can't change its settings: {cause}"));
        }
    };
    policy.files.add_programs(&programs, &mut policy.env);
    policy.env.set(GitWrapper::SOCKET_VARIABLE, &socket);
    policy.files.placeholders.state_rules.push((socket, Effect::Socket));
}
