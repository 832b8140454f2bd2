//! Which hosts a command may reach.

mod address;
mod advice;
mod decision;
mod host;
mod mirrors;
mod pattern;
mod presets;
mod publish;
mod rules;
mod settings;
#[cfg(test)]
mod tests;

pub use address::AddressClass;
pub use advice::{LOOK_UP_NOTE, RefusedLookUp};
pub use host::{Endpoint, Host, SyntaxError};
pub use mirrors::{Mirror, MirrorSearch, SettingsFile};
pub use pattern::{AddedHost, HostPattern, HostSet, SecretTarget};
pub use presets::Preset;
pub use publish::Publish;
pub use rules::{HostRule, Network, Publication};
pub use settings::NetworkSettings;
