//! The messages, as both sides know them.

pub mod audit;
mod failure;
pub mod files;
pub mod forks;
pub mod framing;
pub mod keepalive;
pub mod params;
pub mod results;

pub use self::failure::Failure;

/// Goes up when a change would break a client.
pub const VERSION: u32 = 1;
/// Beyond this many requests at once, those that could take long are refused.
pub const MAX_CONCURRENT: usize = 2048;

/// With the value `windows`, the server takes and gives paths as Windows spells them.
pub const PATHS_VARIABLE: &str = "STOCKADE_PATHS";
/// Where WSL has mounted one of Windows' drives. The others are beside it.
pub const DRIVE_VARIABLE: &str = "STOCKADE_DRIVE";

// The methods of the notifications.
pub const EVENT: &str = "event";
pub const REQUESTED: &str = "approval.requested";
pub const RESOLVED: &str = "approval.resolved";
