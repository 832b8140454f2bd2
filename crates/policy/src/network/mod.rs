//! Which hosts a command may reach.

mod address;
mod agents;
mod decision;
mod host;
mod mirrors;
mod options;
mod pattern;
mod presets;
mod rules;
#[cfg(test)]
mod tests;

pub use address::AddressClass;
pub use decision::LOOK_UP_NOTE;
pub use host::{Endpoint, Host, SyntaxError};
pub use mirrors::{Mirror, SettingsFile};
pub use options::NetworkSettings;
pub use pattern::{AddedHost, HostPattern, HostSet, SecretTarget};
pub use presets::Preset;
pub use rules::{Network, Rule};
