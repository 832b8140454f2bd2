//! Which hosts a command may reach, and with which requests.

mod address;
mod advice;
mod decision;
mod host;
mod mirrors;
mod pattern;
mod presets;
mod publish;
mod requests;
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
#[cfg(any(test, fuzzing))]
pub use requests::fuzz;
pub use requests::{RequestLine, RequestPattern, RequestRule, RuleOrigin, WEBSOCKET, overrides};
pub use rules::{Coverage, HostRule, Network, Publication};
pub use settings::NetworkSettings;
