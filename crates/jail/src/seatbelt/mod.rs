//! Compiles a resolved policy to a Seatbelt profile. It does no I/O, and builds on every host.
//!
//! In a profile the last rule that matches decides, so every allow comes before every deny, and a
//! deny names its own exceptions. Seatbelt matches real paths, as the policy's table does.

mod files;
mod glob;
mod network;
mod services;
mod text;

use std::path::{Path, PathBuf};

use stockade_policy::Policy;

use self::text::Profile;

/// What one command has beside its policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProfileContext<'a> {
    /// The folders that are its own, wherever they lie.
    pub folders: &'a [PathBuf],
    /// The device of its terminal.
    pub terminal: Option<&'a Path>,
    /// Two names that no service has. The profile allows the first and denies the second, which
    /// tells its processes from all others.
    pub marks: Option<[&'a str; 2]>,
}

/// The text of the profile, for `sandbox-exec`.
pub fn profile(policy: &Policy, own: &ProfileContext<'_>) -> String {
    let (mut allows, mut denies) = (Profile::default(), Profile::default());
    let base = services::base(policy);
    services::rules(policy, own, &mut allows, &mut denies);
    network::rules(policy, &mut allows);
    files::rules(policy, own, &mut allows, &mut denies);
    [base, allows.text(), denies.text(), files::CLOSING.into()].concat()
}
