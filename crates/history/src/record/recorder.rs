//! Takes each change from the broker, and divides a run into steps.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;
use std::time::Instant;

use stockade_fs::as_bytes;
use stockade_jail::{Operation, Recorder};

use super::step::OpenStep;
use super::targets::destroyed_by;
use super::{RecorderState, RunRecorder, unkept};
use crate::node::Edit;
use crate::paths;
use crate::store::{Journal, StepHeader};

/// A longer description of a tool call is not read.
const MAX_CALL_BYTES: u64 = 16 << 20;

impl RunRecorder {
    pub(super) fn state(&self) -> MutexGuard<'_, RecorderState> {
        stockade_fs::lock(&self.state)
    }

    /// Puts an empty step in place of the present one. Also gives the names of the open files.
    pub(super) fn finish_step(
        &self,
        state: &mut RecorderState,
        is_over: bool,
    ) -> ((Journal, Vec<Edit>), Vec<paths::Name>) {
        let open = state.open.take_results(&mut state.step, is_over);
        let header =
            StepHeader { started: stockade_fs::now(), ..state.step.journal.header.clone() };
        let empty = OpenStep::new(state.step.config.clone(), header);
        let mut step = std::mem::replace(&mut state.step, empty);
        let read = |file: &File| {
            let mut bytes = vec![0; file.metadata().ok()?.len().min(MAX_CALL_BYTES) as usize];
            file.read_exact_at(&mut bytes, 0).ok().and(self.describe_call)?(&bytes)
        };
        step.journal.header.call = state.call.as_ref().and_then(read);
        (state.last_call, state.began) = (None, Instant::now());
        (step.finish(), open)
    }

    /// Keeps what has changed so far as a step, and saves the open files again.
    pub(super) fn end_step(&self, state: &mut RecorderState) {
        let ((journal, edits), open) = self.finish_step(state, false);
        let mut header = state.step.journal.header.clone();
        header.step += u32::from(!edits.is_empty());
        state.step = OpenStep::new(state.step.config.clone(), header);
        // A run with no journal has ended, and an empty step's has the name that the next needs.
        let mut placeholder = None;
        if edits.is_empty() {
            if journal.exists() {
                let header = StepHeader { step: journal.header.step + 1, ..journal.header.clone() };
                placeholder.insert(Journal::new(&journal.store, header)).flush();
            }
            journal.remove();
        } else {
            state.step.journal.flush();
            match state.step.config.keep(journal, &edits, "") {
                Ok(record) => {
                    state.is_collection_due |=
                        self.config.store.is_due_after(&record, &self.config.limits);
                    state.kept.push(record);
                }
                Err(cause) => state.warnings.push(unkept(&cause)),
            }
        }
        open.iter().for_each(|name| state.step.reopen(name));
        if !(state.kept.is_empty() && open.is_empty()) {
            state.step.journal.flush();
        }
        if let Some(placeholder) = placeholder {
            placeholder.remove();
        }
    }
}

impl Recorder for RunRecorder {
    fn store(&self) -> &Path {
        &self.config.store.path
    }

    /// The folders above a granted path are made with it.
    fn covers(&self, path: &Path) -> bool {
        let is_near = |root: &PathBuf| {
            paths::is_within(as_bytes(path), as_bytes(root))
                || paths::is_within(as_bytes(root), as_bytes(path))
        };
        stockade_fs::lock(&self.roots).iter().any(is_near)
    }

    fn record(
        &self,
        path: &Path,
        operation: Operation<'_>,
        make: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let state = &mut *self.state();
        if state.open.has_watches() {
            state.open.drain(&mut state.step);
        }
        let Some(targets) = state.step.look(path, operation)? else { return make() };
        if operation == Operation::Touch {
            return state.step.touch(&targets, &state.open, make);
        }
        let is_stepped = self.describe_call.is_some();
        if is_stepped {
            let destroyed = destroyed_by(operation, &targets);
            if let Some(file) = &destroyed {
                state.open.confirm_close(file, &mut state.step);
            }
            // The other's version is then what the next step starts from.
            if state.step.has_foreign_change(&targets, destroyed, &state.open) {
                self.end_step(state);
            }
        }
        let made = state.step.change(targets, operation, make, &mut state.open);
        if is_stepped {
            state.last_call = Some(Instant::now());
            self.wake_worker(state);
        }
        let opened =
            made?.filter(|_| matches!(operation, Operation::Open { .. } | Operation::OpenNew));
        if let Some(file) = opened {
            state.open.add(file, path, &mut state.step);
        }
        Ok(())
    }

    fn saved_bytes(&self) -> u64 {
        let state = self.state();
        state.kept.iter().map(|step| step.bytes).sum::<u64>() + state.step.journal.bytes
    }

    fn mark_call(&self, begins: bool) -> io::Result<OwnedFd> {
        let (state, file) = (&mut *self.state(), stockade_fs::memory_file("call")?);
        if state.is_dirty() {
            self.end_step(state);
        }
        state.call = begins.then(|| file.try_clone()).transpose()?;
        Ok(file.into())
    }
}

impl RecorderState {
    /// Whether anything may have changed in this step.
    pub(super) fn is_dirty(&self) -> bool {
        self.last_call.is_some() || self.open.last_write.is_some()
    }
}
