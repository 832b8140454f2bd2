//! Which hosts a command may reach.

mod address;
mod decision;
mod host;
mod mirrors;
mod pattern;
mod presets;
mod rules;
mod settings;
#[cfg(test)]
mod tests;

pub use address::AddressClass;
pub use decision::LOOK_UP_NOTE;
pub use host::{Endpoint, Host, SyntaxError};
pub use mirrors::{Mirror, SettingsFile};
pub use pattern::{AddedHost, HostPattern, HostSet, SecretTarget};
pub use presets::Preset;
pub use rules::{HostRule, Network};
pub use settings::NetworkSettings;
