//! What `doctor` is told.

/// One thing that Stockade asks of the host.
#[derive(Clone, Debug)]
pub struct Check {
    /// What it is.
    pub name: &'static str,
    /// What was found.
    pub detail: String,
    /// How to get it, if it is missing.
    pub remedy: Option<String>,
}

impl Check {
    /// The remedy that `doctor --fix` carries out.
    pub const APPARMOR_REMEDY: &str = "AppArmor gives user namespaces no capabilities: run \
                                       `stockade doctor --fix`, which installs a profile with sudo";
}
