//! Reads the settings of Claude Code or sandbox-runtime, and checks the policy that it becomes.

use std::path::Path;

use serde::Serialize;
use stockade_policy::{Settings, import_settings};

use crate::config::{Config, PROJECT_FILE};
use crate::host::read_small;
use crate::{Error, Sandbox};

/// A policy made from another sandbox's settings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ImportedPolicy {
    /// The text of a policy file.
    pub policy: String,
    /// Where it allows less than the original.
    pub warnings: Vec<String>,
}

impl Sandbox {
    /// Turns the settings of Claude Code or sandbox-runtime into a policy for this workspace. It never allows more
    /// than the original: a restriction that can't be kept is an error.
    #[doc(hidden)]
    pub fn import_policy(&self, file: impl AsRef<Path>) -> Result<ImportedPolicy, Error> {
        let mut config = Config::locate(self)?;
        let path = config.places.user.expand(file.as_ref(), &config.places.current);
        let failure = |cause: &dyn ToString| {
            Error::invalid(format!("cannot import {path:?}: {}", cause.to_string()))
        };
        let content = read_small(&path).map_err(|cause| failure(&cause))?;
        let (policy, warnings) = import_settings(&config.host, &config.places, (&path, &content))
            .map_err(|cause| failure(&cause))?;
        let saved = config.places.workspace.join(PROJECT_FILE);
        config
            .layers
            .push(Settings::from_file(&saved, policy.as_bytes()).map_err(|cause| failure(&cause))?);
        config.resolve().map_err(|cause| failure(&cause))?;
        Ok(ImportedPolicy { policy, warnings })
    }
}
