//! Why the network could not be set up.

use std::io;

/// A failure to set up. Failures of single connections go to their clients instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings can't be honoured.
    #[error("{0}")]
    Invalid(String),
    /// A step failed.
    #[error("cannot {step}: {cause}")]
    Failed {
        /// What was being done.
        step: String,
        /// What went wrong.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn during(step: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Failed { step: step.into(), cause }
    }
}

/// The error for a peer that breaks its protocol.
pub(crate) fn malformed(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}
