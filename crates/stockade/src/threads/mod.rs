//! Background threads.

pub mod interrupt;

cfg_if::cfg_if! {
    if #[cfg(unix)] {
        mod poll_thread;

        pub use stockade_fs::lock;

        pub use self::poll_thread::PollThread;
    } else {
        /// As that of `stockade-fs`, which needs Unix.
        pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
            mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
        }
    }
}
