//! What the hooks add to the audit trail. A command that they let pass is in it as any run is.

use std::path::Path;

use serde_json::json;

use super::{Event, Hook};
use crate::audit::{AuditedCall, Trail};
use crate::config::Config;
use crate::session::listed::ListedRun;
use crate::{AuditEntry, Change, Decider, Error};

impl Hook {
    pub(super) fn note_denied_command(
        &self,
        config: &Config,
        event: &Event,
        script: &str,
        why: &Error,
    ) {
        let entry = AuditEntry::of_call("run", json!({ "script": script }));
        self.note(config, event, entry.decided(false, Decider::Rule).because(&why.message));
    }

    pub(super) fn note_denied_edit(&self, config: &Config, event: &Event, path: &Path, why: &str) {
        let entry = AuditEntry::of_call("agent.edit", json!({ "paths": [path.to_string_lossy()] }));
        self.note(config, event, entry.decided(false, Decider::Policy).because(why));
    }

    pub(super) fn note_edit(
        &self,
        config: &Config,
        event: &Event,
        (run, paths): (&str, &[String]),
        changes: &[Change],
    ) {
        let mut entry = AuditEntry::of_call("agent.edit", json!({ "paths": paths }));
        entry.run = Some(run.into());
        entry.add_changes(changes, 0);
        self.note(config, event, entry.decided(true, Decider::Agent));
    }

    fn note(&self, Config { places, layers, .. }: &Config, event: &Event, entry: AuditEntry) {
        let name = self.session(event);
        let id = ListedRun::named(&places.state, &places.workspace, &name).id;
        let trail = Trail::new(&places.state, &places.workspace).hiding(layers);
        AuditedCall::new(&trail.of_session(&id, Some(&name))).begin(entry);
    }
}
