//! All that runs in a cloned child, which shares the supervisor's memory until it execs or exits.
//!
//! | Process | Does |
//! |---|---|
//! | [`init`] | Is process 1 under full isolation. It makes the [`mounts`], and is the command's [`parent`] and [`tracer`] |
//! | [`command`] | Confines itself, and becomes the user's [`program`] |
//! | [`reaper`], [`basic_command`] | The same two jobs under basic isolation |
//! | [`keeper`] | Is process 1 in init's place where commands share their processes. Init then finds its [`members`] from outside |
//! | [`overlay`] | Mounts a fork, and holds that mount. The holder has memory of its own |
//! | [`janitor`] | Cleans up after a supervisor that was killed. It too has memory of its own |
//! | [`namespaces`], [`fifo`] | One short job each, which a thread can't do |
//!
//! Nothing is copied, so a start costs the same however large the host is. In return a child may
//! not allocate, take a lock or call libc, whose thread-local state isn't its own. The supervisor
//! prepares its data, and it calls only [`sys`](super::sys). If one allocates,
//! `tests/children.rs` fails.

pub mod basic_command;
mod children;
pub mod command;
mod cores;
pub mod fifo;
pub mod filter;
pub mod init;
pub mod janitor;
pub mod keeper;
pub mod landlock;
pub mod members;
pub mod message;
mod mounts;
pub mod namespaces;
pub mod overlay;
mod parent;
pub mod program;
pub mod reaper;
pub mod restart;
pub mod tracer;
