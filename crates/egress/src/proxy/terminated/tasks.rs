//! The tasks that hyper runs for one connection, which end with it.

use std::sync::{Arc, Mutex, Weak};

use stockade_fs::lock;
use tokio::task::JoinSet;

/// Dropping it aborts them all.
#[derive(Default)]
pub struct Tasks(Arc<Mutex<JoinSet<()>>>);

#[derive(Clone)]
pub struct Spawner(Weak<Mutex<JoinSet<()>>>);

impl Tasks {
    pub fn spawner(&self) -> Spawner {
        Spawner(Arc::downgrade(&self.0))
    }
}

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        let Some(tasks) = self.0.upgrade() else { return };
        let mut tasks = lock(&tasks);
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            task.await;
        });
    }
}
