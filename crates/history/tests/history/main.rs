//! Recording and undoing, against real files and real programs.

mod changes;
mod fixture;
mod property;
mod store;
mod undo;
