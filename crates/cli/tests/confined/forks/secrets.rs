//! Secrets and protected files in a fork.
