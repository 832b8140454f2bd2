//! What the methods on forks take and give.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::params::params;
use crate::Fork;

params! {
    ForkCreateParams {
        name: String,
        /// Make it of this other fork, and not of the real tree.
        fork_from: Option<String>,
        /// The project's folder. The default is the server's.
        workspace: Option<String>,
        /// A policy file as JSON. What it hides is not copied.
        policy: Option<Map<String, Value>>,
    }
    ForkListParams {
        /// The project's folder. The default is the server's.
        workspace: Option<String>,
    }
    ForkDiffParams {
        name: String,
        /// Give exactly what `git apply` takes, binary files included.
        patch: Option<bool>,
        /// The project's folder. The default is the server's.
        workspace: Option<String>,
        /// A policy file as JSON. What it hides is not shown.
        policy: Option<Map<String, Value>>,
    }
    ForkApplyParams {
        name: String,
        /// Go ahead despite conflicts, and put both sides' lines between markers.
        markers: Option<bool>,
        /// List what would change and the conflicts, and change nothing.
        dry_run: Option<bool>,
        /// The project's folder. The default is the server's.
        workspace: Option<String>,
        /// A policy file as JSON. A protected file arrives only if it is granted.
        policy: Option<Map<String, Value>>,
    }
    ForkDropParams {
        name: String,
        /// Discard work that was never applied.
        force: Option<bool>,
        /// The project's folder. The default is the server's.
        workspace: Option<String>,
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Forks {
    /// By name.
    pub forks: Vec<Fork>,
}
