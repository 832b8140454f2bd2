//! `stockade serve`, `sessions`, `permissions` and `approve`.

mod replies;

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use serde_json::json;
use stockade::{
    ApprovalDecision, ApprovalRequest, Error, ErrorCode, Sandbox, Session, SessionBuilder,
    SessionKind, Sessions,
};

use self::replies::{Replies, Reply};
use crate::arguments::{Approve, Permissions, Serve};
use crate::print;

const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// Of each run. `--json` has more.
const DENIALS_SHOWN: usize = 5;
const INHERITED: &str = "this was asked before the session was resumed, and no call waits for it; \
    a yes runs nothing now, but lets the same call through when it is made again";

pub fn serve(arguments: Serve) -> Result<u8, Error> {
    if arguments.schema {
        print::json(&stockade::front_end::protocol_schema());
        return Ok(0);
    }
    let defaults = Session::builder(arguments.options.sandbox());
    let defaults = arguments.approval.into_iter().fold(defaults, SessionBuilder::approval);
    let defaults = arguments.review.apply(defaults);
    // `Stdout` would write each line by itself.
    let output = io::stdout().as_fd().try_clone_to_owned();
    let output =
        output.map_err(|cause| Error::new(ErrorCode::Io, format!("cannot use stdout: {cause}")))?;
    stockade::serve(defaults, BufReader::with_capacity(1 << 16, io::stdin()), File::from(output))?;
    Ok(0)
}

pub fn list(all: bool, json: bool) -> Result<u8, Error> {
    let mut sessions = Sessions::open(&Sandbox::new())?.list()?;
    sessions.retain(|session| all || session.live || session.pending > 0);
    if !json && !sessions.is_empty() {
        print::line("SESSION           STATE   APPROVAL  PENDING  WORKSPACE");
    }
    let none = if all { "There are no sessions." } else { "No session is live." };
    print::list(json, &sessions, none, |it| {
        let state = if it.live { "live" } else { "closed" };
        let name = it.name.as_deref().unwrap_or_default();
        let (approval, what) = match it.kind {
            SessionKind::Session => (it.status.approval.to_string(), String::new()),
            SessionKind::Agent => ("-".into(), format!(" (agent {name})")),
            SessionKind::Named => ("-".into(), format!(" (session {name})")),
            _ => ("-".into(), " (run)".into()),
        };
        let (id, pending, workspace) = (&it.session, it.pending, &it.workspace);
        print::line(&format!("{id:17} {state:7} {approval:9} {pending:<8} {workspace}{what}"));
        for denial in it.denials.iter().take(DENIALS_SHOWN) {
            print::line(&format!("  denied {denial}"));
            if let Some(line) = denial.allow_line() {
                print::line(&format!("    {line}"));
            }
        }
        if it.denials.len() > DENIALS_SHOWN {
            print::line(&format!(
                "  and {} more; --json lists them",
                it.denials.len() - DENIALS_SHOWN
            ));
        }
    });
    Ok(0)
}

pub fn permissions(arguments: Permissions, json: bool) -> Result<u8, Error> {
    let sandbox = arguments.workspace.sandbox();
    let sessions = Sessions::open(&sandbox)?;
    let session = arguments.session.map_or_else(|| sessions.current(&sandbox), Ok)?;
    let status = match arguments.policy {
        Some(policy) => sessions.set_approval(&session, policy)?,
        None => sessions.approval(&session)?,
    };
    let mut reply = json!(status);
    reply["session"] = json!(session);
    print::result(json, &reply, || print::line(&format!("{status} (session {session})")));
    Ok(0)
}

pub fn approve(arguments: Approve, json: bool) -> Result<u8, Error> {
    let sessions = Sessions::open(&Sandbox::new())?;
    if let (Some(request), Some(decision)) = (&arguments.request, arguments.decision) {
        let note = pending(&sessions)?.into_iter().any(|it| {
            it.id == *request && it.warnings.last().is_some_and(|last| last == INHERITED)
        });
        sessions.respond(request, decision)?;
        if note {
            print::note(INHERITED);
        }
        if json {
            print::json(&json!({ "request": request, "decision": decision }));
        }
        return Ok(0);
    }
    if let Some(id) = &arguments.session
        && !sessions.list()?.iter().any(|it| it.session == *id)
        && !sessions.pending()?.iter().any(|it| it.session == *id)
    {
        return Err(Error::new(ErrorCode::NotFound, format!("there is no session {id:?}")));
    }
    let pending = || {
        let mut pending = pending(&sessions)?;
        pending.retain(|it| arguments.request.as_ref().is_none_or(|id| *id == it.id));
        pending.retain(|it| arguments.session.as_ref().is_none_or(|id| *id == it.session));
        Ok::<_, Error>(pending)
    };
    let listen = || sessions.listen(arguments.session.as_deref());
    let _listener = arguments.watch.then(listen).transpose()?;
    let first = pending()?;
    match (&first[..], &arguments.request) {
        ([], Some(id)) => {
            return Err(Error::new(ErrorCode::NotFound, format!("request {id:?} is not pending")));
        }
        _ if json && arguments.watch => return print_changes(first, pending),
        _ if json => print::json(&first),
        ([], _) if !arguments.watch => print::line("No request is pending."),
        _ if arguments.list => {
            first.iter().for_each(|it| it.summary().lines().for_each(print::line))
        }
        _ => return answer_in_turn(&sessions, pending, arguments.watch),
    }
    Ok(0)
}

/// With a warning on each call that a restart has left behind.
fn pending(sessions: &Sessions) -> Result<Vec<ApprovalRequest>, Error> {
    let mut pending = sessions.pending()?;
    let unawaited = Vec::from_iter(sessions.unawaited(&pending).into_iter().map(String::from));
    for call in pending.iter_mut().filter(|it| it.denial.is_none() && unawaited.contains(&it.id)) {
        call.warnings.push(INHERITED.into());
    }
    Ok(pending)
}

/// Prints the list, and again whenever it changes, until nobody reads it.
fn print_changes(
    mut shown: Vec<ApprovalRequest>,
    pending: impl Fn() -> Result<Vec<ApprovalRequest>, Error>,
) -> Result<u8, Error> {
    while writeln!(io::stdout(), "{}", json!(shown)).is_ok() {
        shown = loop {
            std::thread::sleep(WATCH_INTERVAL);
            match pending()? {
                now if now != shown => break now,
                _ => {}
            }
        };
    }
    Ok(0)
}

/// Asks about each request until stdin ends, which leaves the rest pending.
fn answer_in_turn(
    sessions: &Sessions,
    pending: impl Fn() -> Result<Vec<ApprovalRequest>, Error>,
    watch: bool,
) -> Result<u8, Error> {
    let (mut passed, mut failure, mut replies) = (Vec::new(), None, Replies::default());
    loop {
        let live: Vec<_> =
            sessions.list()?.into_iter().filter(|it| it.live).map(|it| it.session).collect();
        // Those that someone is waiting for come first.
        let open = pending()?.into_iter().filter(|request| !passed.contains(&request.id));
        let Some(request) = open.min_by_key(|request| !live.contains(&request.session)) else {
            if !watch {
                return failure.map_or(Ok(0), Err);
            }
            std::thread::sleep(WATCH_INTERVAL);
            continue;
        };
        replies::discard_typed();
        let _ = write!(io::stdout(), "{}", request.prompt()).and_then(|()| io::stdout().flush());
        let reply = replies.wait(|| Ok(pending()?.iter().any(|it| it.id == request.id)))?;
        print::line("");
        let reply = match reply {
            Reply::Line(line) => line,
            Reply::EndOfInput => return failure.map_or(Ok(0), Err),
            Reply::Needless => {
                print::line("It is no longer pending.");
                continue;
            }
        };
        let decision = ApprovalDecision::from_reply(&reply);
        match sessions.respond(&request.id, decision) {
            Ok(()) => print::line(match decision {
                ApprovalDecision::Once => "Allowed once.",
                ApprovalDecision::Session => "Allowed until it ends.",
                ApprovalDecision::Always => "Allowed from now on.",
                _ => "Denied.",
            }),
            Err(error) if watch => print::note(&error.message),
            Err(error) => failure = Some(error),
        }
        passed.push(request.id);
    }
}
