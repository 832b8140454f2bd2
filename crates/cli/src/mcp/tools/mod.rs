//! The tools. None takes a mode, a variable or a grant, so none can widen the policy.

mod commands;
mod files;
mod history;
mod jobs;

use std::pin::Pin;

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use stockade::{Error, ErrorCode, Session};

type Later<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;
/// An approved call. It starts when it is first awaited.
pub type Work = Later<CallToolResult>;
/// A call's approval, which changes nothing.
pub type Plan = Later<Work>;

/// The most that a tool can do, which its annotations tell the host.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Reads,
    /// It changes or ends something, and no further if it is repeated.
    Sets,
    Changes,
    /// It has a command do anything, on whatever network the user allows now or later.
    Runs,
}

/// A tool's arguments. The type's doc comment is the description that the model reads.
trait Arguments: DeserializeOwned + JsonSchema + Send + 'static {
    fn plan(self, session: Session) -> impl Future<Output = Result<Work, Error>> + Send;
}

struct Tool {
    name: &'static str,
    title: &'static str,
    effect: Effect,
    schema: fn() -> JsonObject,
    plan: fn(JsonObject, Session) -> Plan,
}

const TOOLS: &[Tool] = &[
    tool::<commands::Bash>("bash", "Run a command", Effect::Runs),
    tool::<jobs::List>("job_list", "List jobs", Effect::Reads),
    tool::<jobs::Poll>("job_poll", "Read a job's output", Effect::Reads),
    tool::<jobs::Write>("job_write", "Write to a job", Effect::Runs),
    tool::<jobs::Stop>("job_stop", "Stop a job", Effect::Sets),
    tool::<files::Read>("read_file", "Read a file", Effect::Reads),
    tool::<files::Write>("write_file", "Write a file", Effect::Sets),
    tool::<files::Edit>("edit_file", "Edit a file", Effect::Changes),
    tool::<commands::Git>("git", "Run git", Effect::Changes),
    tool::<history::Diff>("diff", "Show what a call changed", Effect::Reads),
    tool::<history::Undo>("undo", "Undo a call's changes", Effect::Changes),
];

const fn tool<A: Arguments>(name: &'static str, title: &'static str, effect: Effect) -> Tool {
    let plan = |arguments, session| -> Plan {
        Box::pin(async move {
            let parsed: A = serde_path_to_error::deserialize(serde_json::Value::Object(arguments))
                .map_err(|cause| invalid(format!("bad arguments: {cause}")))?;
            parsed.plan(session).await
        })
    };
    Tool { name, title, effect, schema: schema::<A>, plan }
}

/// Keeps to the part of JSON Schema that every model's API takes: no references, formats or nulls.
fn schema<A: JsonSchema>() -> JsonObject {
    let simplify = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("format");
        schema.remove("title");
        if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            schema.insert("type".into(), kind);
        }
        if let Some(serde_json::Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if let Some(serde_json::Value::String(text)) = schema.get_mut("description") {
            *text = text.replace('\n', " ");
        }
    });
    let mut settings = SchemaSettings::draft2020_12().with_transform(simplify);
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    let mut schema = std::mem::take(schema.ensure_object());
    schema.entry("properties").or_insert(JsonObject::new().into());
    schema
}

pub fn list() -> Vec<rmcp::model::Tool> {
    let describe = |tool: &Tool| {
        let mut schema = (tool.schema)();
        let description = schema.remove("description").and_then(|it| Some(it.as_str()?.to_owned()));
        let annotations = ToolAnnotations::with_title(tool.title)
            .read_only(tool.effect == Effect::Reads)
            .destructive(tool.effect != Effect::Reads)
            .idempotent(matches!(tool.effect, Effect::Reads | Effect::Sets))
            .open_world(tool.effect == Effect::Runs);
        rmcp::model::Tool::new(tool.name, description.unwrap_or_default(), schema)
            .with_title(tool.title)
            .with_annotations(annotations)
    };
    TOOLS.iter().map(describe).collect()
}

pub fn plan(name: &str, arguments: JsonObject, session: Session) -> Result<Plan, ErrorData> {
    let tool = TOOLS.iter().find(|tool| tool.name == name);
    let unknown = || ErrorData::invalid_params(format!("there is no tool {name:?}"), None);
    Ok((tool.ok_or_else(unknown)?.plan)(arguments, session))
}

/// Gets approval for one of the library's calls. The work runs it, and has `reply` word its output.
async fn approved<T: stockade::Tool, R: Future<Output = Result<CallToolResult, Error>> + Send>(
    session: Session,
    tool: T,
    reply: impl FnOnce(Session, T::Output) -> R + Send + 'static,
) -> Result<Work, Error> {
    let approved = session.approve_async(tool).await?;
    Ok(Box::pin(async move {
        let output = session.run_async(approved).await?;
        reply(session, output).await
    }))
}

/// Work that needs no approval.
fn unasked(
    work: impl Future<Output = Result<CallToolResult, Error>> + Send + 'static,
) -> Result<Work, Error> {
    Ok(Box::pin(work))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorCode::InvalidInput, message)
}

fn seconds(name: &str, value: f64) -> Result<std::time::Duration, Error> {
    std::time::Duration::try_from_secs_f64(value)
        .map_err(|_| invalid(format!("{name} is {value:?}, which is not a length of time")))
}
