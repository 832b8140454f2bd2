//! Background threads.

pub mod interrupt;
mod poll_thread;

pub use self::poll_thread::PollThread;
