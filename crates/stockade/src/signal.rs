//! A signal as a client or a model names it.

#[cfg(unix)]
use rustix::process::Signal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(unix)]
use crate::Error;

/// Their numbers differ between systems, so a client is better off with these.
#[cfg(unix)]
const NAMES: &[(&str, Signal)] = &[
    ("HUP", Signal::HUP),
    ("INT", Signal::INT),
    ("QUIT", Signal::QUIT),
    ("ILL", Signal::ILL),
    ("TRAP", Signal::TRAP),
    ("ABRT", Signal::ABORT),
    ("BUS", Signal::BUS),
    ("FPE", Signal::FPE),
    ("KILL", Signal::KILL),
    ("USR1", Signal::USR1),
    ("SEGV", Signal::SEGV),
    ("USR2", Signal::USR2),
    ("PIPE", Signal::PIPE),
    ("ALRM", Signal::ALARM),
    ("TERM", Signal::TERM),
    ("CHLD", Signal::CHILD),
    ("CONT", Signal::CONT),
    ("STOP", Signal::STOP),
    ("TSTP", Signal::TSTP),
    ("TTIN", Signal::TTIN),
    ("TTOU", Signal::TTOU),
    ("URG", Signal::URG),
    ("XCPU", Signal::XCPU),
    ("XFSZ", Signal::XFSZ),
    ("VTALRM", Signal::VTALARM),
    ("PROF", Signal::PROF),
    ("WINCH", Signal::WINCH),
    ("IO", Signal::IO),
    ("SYS", Signal::SYS),
];

/// A signal's number, or its name with or without `SIG`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a signal's name, such as \"INT\", or its number")]
pub enum SignalName {
    Number(i32),
    Name(String),
}

#[cfg(unix)]
impl SignalName {
    pub fn number(&self) -> Result<i32, Error> {
        let given = match self {
            Self::Number(number) => return Ok(*number),
            Self::Name(given) => given,
        };
        let upper = given.to_ascii_uppercase();
        let name = upper.strip_prefix("SIG").unwrap_or(&upper);
        let known = NAMES.iter().find(|(known, _)| *known == name).map(|(_, it)| it.as_raw());
        known.or(given.parse().ok()).ok_or_else(|| {
            Error::invalid(format!(
                "there is no signal {given:?}; give one such as INT, HUP or USR1"
            ))
        })
    }
}
