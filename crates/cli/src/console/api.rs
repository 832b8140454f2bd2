//! The calls that the page makes. Each takes a JSON object.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stockade::front_end::{ControlClient, Selection};
use stockade::{Answer, ApprovalDecision, Error, ErrorCode, Undo};

use super::Console;
use super::http::Response;

/// How long `wait` holds a connection, of which a browser's tabs share six.
const HOLD: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// No page shows more.
const MAX_DIFF_BYTES: usize = 2 << 20;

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
}

pub fn call(
    Console { control, auth, pages }: &Console,
    name: &str,
    params: Params,
) -> Result<Response, Error> {
    let (session, workspace, run) =
        (|| params.text("session"), || params.text("workspace"), || params.text("run"));
    let selection = || params.get::<Option<Selection>>("only").map(Option::unwrap_or_default);
    Ok(Response::json(&match name {
        "key" => json!(BASE64.encode(auth.key())),
        "wait" => {
            pages.note_poll(control)?;
            json!(wait(control, params.get("stamp")?)?)
        }
        "overview" => overview(control, params.get("closed")?, params.get("session")?)?,
        "timeline" => json!(control.timeline(&session()?, selection()?, params.get("page")?)?),
        "kept" => json!(control.kept_runs(&workspace()?, selection()?, params.get("page")?)?),
        "output" => {
            let tail = control.output(&run()?, params.get("offset")?)?;
            json!({ "offset": tail.offset, "bytes": BASE64.encode(tail.bytes) })
        }
        "respond" => {
            let decision: ApprovalDecision = params.get("decision")?;
            let calls: Option<Vec<String>> = params.get("calls")?;
            let answer = calls.map_or(decision.into(), |calls| Answer::only(decision, calls));
            json!(control.sessions().respond(&params.text("request")?, answer)?)
        }
        "policy" => json!(control.sessions().set_approval(&session()?, params.get("approval")?)?),
        "stop" => json!(control.stop(&run()?)?),
        "grant" => json!(control.grant(&session()?, &params.get::<Vec<String>>("grant")?)?),
        "remember" => {
            let (session, grant): (Option<String>, Vec<String>) =
                (params.get("session")?, params.get("grant")?);
            json!(control.remember(&workspace()?, session.as_deref(), &grant)?)
        }
        "diff" => {
            let diff = control.sandbox(&workspace()?)?.diff(Some(&run()?))?.diff;
            let lines = diff.split_inclusive('\n').scan(0, |end, line| {
                *end += line.len();
                (*end <= MAX_DIFF_BYTES).then_some(*end)
            });
            let end = lines.last().unwrap_or(0);
            json!({ "diff": diff[..end], "cut": end < diff.len() })
        }
        "undo" => {
            let undo =
                Undo::run(run()?).force(params.get("force")?).dry_run(params.get("dry_run")?);
            json!(control.undo(&workspace()?, &undo.partial(params.get("partial")?))?)
        }
        "artifact" => {
            let file =
                control.sandbox(&workspace()?)?.artifact(Some(&run()?), &params.text("path")?)?;
            return Response::file(file).map_err(super::failed("read the artifact".into()));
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
        "requests": requests,
        "sessions": sessions,
        "more_sessions": all - sessions.len(),
        "workspaces": control.workspaces()?,
    }))
}
