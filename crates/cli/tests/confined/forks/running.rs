//! Commands, sessions and undo inside a fork.
