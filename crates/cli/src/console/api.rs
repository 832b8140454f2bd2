//! The calls that the page makes. Each takes a JSON object.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stockade::front_end::{ChangeSetView, ControlClient, UndoOptions};
use stockade::{Answer, ApplyFork, ApprovalDecision, Error, ErrorCode};

use super::Console;
use super::http::Response;
use super::preview::preview;

/// How long `wait` holds a connection, of which a browser's tabs share six.
const HOLD: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Params(pub Value);

impl Params {
    /// One that is absent is null.
    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        T::deserialize(&self.0[name])
            .map_err(|cause| Error::new(ErrorCode::InvalidInput, format!("`{name}`: {cause}")))
    }

    fn text(&self, name: &str) -> Result<String, Error> {
        self.get(name)
    }

    fn optional<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, Error> {
        self.get::<Option<T>>(name).map(Option::unwrap_or_default)
    }

    /// Those of them that `T` has.
    fn all<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.0).map_err(|cause| Error::new(ErrorCode::InvalidInput, cause))
    }
}

pub fn call(
    Console { control, auth, pages }: &Console,
    name: &str,
    params: Params,
) -> Result<Response, Error> {
    let (session, workspace) = (|| params.text("session"), || params.text("workspace"));
    let (changes, offset) = (|| control.changes(&params.all()?), || params.optional("offset"));
    Ok(Response::json(&match name {
        "key" => json!(BASE64.encode(auth.key())),
        "wait" => {
            pages.note_poll(control)?;
            json!(wait(control, params.get("stamp")?)?)
        }
        "overview" => overview(control, params.get("closed")?, params.get("session")?)?,
        "timeline" => json!(control.timeline(&session()?, &params.all()?)?),
        "kept" => json!(control.kept_runs(&workspace()?, &params.all()?)?),
        "output" => {
            let tail = control.output(&params.text("run")?, params.get("offset")?)?;
            json!({ "offset": tail.offset, "bytes": BASE64.encode(tail.bytes) })
        }
        "stop" => json!(control.stop(&params.text("run")?)?),

        "respond" => {
            let decision: ApprovalDecision = params.get("decision")?;
            let calls: Option<Vec<String>> = params.get("calls")?;
            let answer = calls.map_or(decision.into(), |calls| Answer::only(decision, calls));
            json!(control.sessions().respond(&params.text("request")?, answer)?)
        }
        "policy" => json!(control.sessions().set_approval(&session()?, params.get("approval")?)?),

        "grants" => {
            let session: String = params.optional("session")?;
            json!({
                "saved": control.remembered(&workspace()?)?,
                "own": control.session_grants(&session),
                "calls": control.approved_calls(&session)?,
            })
        }
        "grant" => json!(control.grant(&session()?, &params.get::<Vec<String>>("grant")?)?),
        "remember" => {
            let (session, grant): (Option<String>, Vec<String>) =
                (params.get("session")?, params.get("grant")?);
            json!(control.remember(&workspace()?, session.as_deref(), &grant)?)
        }
        "forget" => json!(control.forget(&workspace()?, &params.get("grant")?)?),

        "files" => {
            let (folder, filter): (Option<String>, String) =
                (params.get("folder")?, params.optional("filter")?);
            json!(changes()?.list(folder.as_deref(), &filter, offset()?)?)
        }
        "diff" => diffs(&changes()?, params.get("keys")?, offset()?)?,
        "conflict" => json!(changes()?.conflict(params.text("path")?.as_ref(), offset()?)),
        "preview" => json!(preview(changes()?, &params.text("path")?, &params.text("mime")?)?),
        "artifact" => {
            let file = changes()?.open(&params.text("path")?)?;
            return Response::file(file).map_err(super::failed("read the artifact".into()));
        }
        "undo" => {
            let mut undone = control.undo(&params.all()?, &params.all::<UndoOptions>()?)?;
            // The page takes it a file at a time.
            undone.conflict_diff.clear();
            json!(undone)
        }

        "checkpoints" => json!(control.sandbox(&workspace()?)?.checkpoints()?),
        "checkpoint" => json!(control.sandbox(&workspace()?)?.checkpoint(&params.text("name")?)?),
        "remove_checkpoint" => {
            json!(control.sandbox(&workspace()?)?.remove_checkpoint(&params.text("name")?)?)
        }

        "forks" => json!(control.forks(&workspace()?)?),
        "apply_fork" => {
            let apply = ApplyFork::new(params.text("fork")?).markers(params.get("markers")?);
            json!(control.apply_fork(&workspace()?, &apply.dry_run(params.get("dry_run")?))?)
        }
        "drop_fork" => {
            json!(control.drop_fork(&workspace()?, &params.text("fork")?, params.get("force")?)?)
        }
        _ => return Err(Error::new(ErrorCode::NotFound, format!("there is no call {name:?}"))),
    }))
}

/// Gives the stamp once it differs from `seen`, or after a while.
fn wait(control: &ControlClient, seen: Option<String>) -> Result<String, Error> {
    let start = Instant::now();
    loop {
        if seen.is_some() {
            std::thread::sleep(POLL_INTERVAL);
        }
        let stamp = control.stamp()?.to_string();
        if seen.as_ref() != Some(&stamp) || start.elapsed() > HOLD {
            return Ok(stamp);
        }
    }
}

/// Of the sessions that need nobody, it lists the latest `closed`, and the one that is shown.
fn overview(control: &ControlClient, closed: usize, shown: Option<String>) -> Result<Value, Error> {
    let (requests, mut sessions) = (control.sessions().pending()?, control.sessions().list()?);
    let (all, mut places) = (sessions.len(), 0..closed);
    sessions.reverse();
    sessions.retain(|it| {
        it.live || it.pending > 0 || places.next().is_some() || shown.as_ref() == Some(&it.session)
    });
    // The page takes them from the timeline.
    sessions.iter_mut().for_each(|it| it.denials.clear());
    Ok(json!({
        "unawaited": control.sessions().unawaited(&requests),
        "requests": requests,
        "sessions": sessions,
        "more_sessions": all - sessions.len(),
        "workspaces": control.workspaces()?,
    }))
}

/// Of the files with these keys, or else of the first that are listed.
fn diffs(
    changes: &ChangeSetView,
    keys: Option<Vec<String>>,
    offset: usize,
) -> Result<Value, Error> {
    let first = || Ok(changes.list(None, "", 0)?.files.into_iter().map(|it| it.key).collect());
    let keys: Vec<String> = keys.map_or_else(first, Ok::<_, Error>)?;
    keys.iter().map(|key| Ok(json!(changes.diff(key, offset)?))).collect()
}
