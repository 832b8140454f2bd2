//! A step of confinement that failed.

use std::io;

/// Names the step and the cause, and the remedy where one is known.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {}{}", plain(.cause), .remedy.as_ref().map(|text| format!("; {text}")).unwrap_or_default())]
pub struct Error {
    step: String,
    cause: io::Error,
    remedy: Option<String>,
    is_stale: bool,
}

impl Error {
    pub(crate) fn new(step: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self { step: step.into(), cause: cause.into(), remedy: None, is_stale: false }
    }

    pub(crate) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub(crate) fn without_remedy(self) -> Self {
        Self { remedy: None, ..self }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn stale(self, is_stale: bool) -> Self {
        Self { is_stale, ..self }
    }

    /// The remedy, if one is known.
    #[cfg(target_os = "linux")]
    pub(crate) fn known_remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }

    /// Whether the host forbids or lacks what was tried, and is not just short of something for now.
    pub fn is_lasting(&self) -> bool {
        use libc::{EACCES, EINVAL, ENOSPC, ENOSYS, EPERM, EROFS, EUSERS};
        let lasting = [EPERM, EACCES, ENOSPC, EINVAL, ENOSYS, EUSERS, EROFS];
        self.cause.raw_os_error().is_some_and(|errno| lasting.contains(&errno))
    }

    /// Whether a path changed after the policy was resolved, so that resolving again may succeed.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }
}

/// An error's text without its "(os error 13)".
fn plain(error: &io::Error) -> String {
    let text = error.to_string();
    let text = text.split(" (os error").next().unwrap_or_default();
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}

/// Adds the step to a failure.
pub(crate) trait Doing<T> {
    fn doing(self, step: &str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, step: &str) -> Result<T, Error> {
        self.map_err(|cause| Error::new(step, cause))
    }
}
