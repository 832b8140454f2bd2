//! Why settings can't become a policy.

/// A setting that is malformed, or that asks for something Stockade refuses.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

/// Returns early with an [`Invalid`].
macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::Invalid(format!($($text)*))) };
}
pub(crate) use refuse;
