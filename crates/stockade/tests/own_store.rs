//! A store written outside the crate, which keeps its records as JSON.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, from_value, json};
use stockade::{
    Answer, ApprovalDecision, ApprovalPolicy, ApprovalRequest, Error, Sandbox, Session,
    SessionRecord, Sessions, Store, WriteFile,
};

#[derive(Default)]
struct Tables {
    sessions: BTreeMap<String, Value>,
    held: Vec<String>,
    requests: BTreeMap<String, (Value, Value)>,
}

#[derive(Default)]
struct InMemory(Mutex<Tables>);

impl InMemory {
    fn with<T>(&self, work: impl FnOnce(&mut Tables) -> T) -> Result<T, Error> {
        Ok(work(&mut self.0.lock().unwrap()))
    }
}

fn read<T: serde::de::DeserializeOwned>(kept: &Value) -> T {
    from_value(kept.clone()).unwrap()
}

impl Store for InMemory {
    fn hold(&self, session: &SessionRecord) -> Result<Vec<ApprovalRequest>, Error> {
        self.with(|it| {
            it.sessions.entry(session.id.clone()).or_insert(json!(session));
            it.held.push(session.id.clone());
            Vec::new()
        })
    }

    fn release(&self, session: &str) -> Result<(), Error> {
        self.with(|it| it.held.retain(|id| id != session))
    }

    fn live(&self) -> Result<Vec<String>, Error> {
        self.with(|it| it.held.clone())
    }

    fn session(&self, id: &str) -> Result<Option<SessionRecord>, Error> {
        self.with(|it| it.sessions.get(id).map(read))
    }

    fn sessions(&self) -> Result<Vec<SessionRecord>, Error> {
        self.with(|it| it.sessions.values().map(read).collect())
    }

    fn set_approval(&self, session: &str, approval: ApprovalPolicy) -> Result<(), Error> {
        let mut record = self.session(session)?.unwrap();
        (record.approval, record.revision) = (approval, record.revision + 1);
        self.with(|it| drop(it.sessions.insert(session.into(), json!(record))))
    }

    fn add_request(&self, request: &ApprovalRequest) -> Result<(), Error> {
        self.with(|it| drop(it.requests.insert(request.id.clone(), (json!(request), Value::Null))))
    }

    fn requests(&self) -> Result<Vec<ApprovalRequest>, Error> {
        self.with(|it| {
            let open = it.requests.values().filter(|(_, answer)| answer.is_null());
            open.map(|(request, _)| read(request)).collect()
        })
    }

    fn answer(&self, request: &str, answer: &Answer) -> Result<bool, Error> {
        self.with(|it| {
            let open = it.requests.get_mut(request).filter(|(_, kept)| kept.is_null());
            open.map(|(_, kept)| *kept = json!(answer)).is_some()
        })
    }

    fn answer_to(&self, request: &str) -> Result<Option<Answer>, Error> {
        self.with(|it| it.requests.get(request).and_then(|(_, answer)| read(answer)))
    }

    fn remove_request(&self, request: &str) -> Result<(), Error> {
        self.with(|it| drop(it.requests.remove(request)))
    }
}

#[test]
fn requests_and_policies_pass_through_a_users_own_store() {
    let (workspace, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Arc::new(InMemory::default());
    let sandbox = Sandbox::new().workspace(workspace.path()).state_folder(state.path());
    let session = Session::builder(sandbox).store(store.clone()).open().unwrap();
    let outside = Sessions::in_store(store);

    std::thread::scope(|scope| {
        let call = scope.spawn(|| session.call(WriteFile::new("asked", "")));
        while !call.is_finished() {
            for request in outside.pending().unwrap() {
                outside.respond(&request.id, ApprovalDecision::Once).unwrap();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    assert!(workspace.path().join("asked").exists());

    outside.set_approval(session.id(), ApprovalPolicy::Allow).unwrap();
    session.call(WriteFile::new("unasked", "")).unwrap();
    assert!(workspace.path().join("unasked").exists());
}
