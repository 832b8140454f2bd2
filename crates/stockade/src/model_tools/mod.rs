//! The tools that a model calls, through MCP or an agent's own loop. None takes a mode, a variable or
//! a grant, so none can widen the policy.

mod call;
mod commands;
mod files;
mod git;
mod history;
mod jobs;
mod paths;
mod reply;
mod search;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::call::ApprovedToolCall;
use self::call::{Context, Work, unasked};
use crate::{Error, ForkUsed, Session, ToolDefinition, Toolset};

type JsonObject = serde_json::Map<String, Value>;

/// The most that a tool can do, which its annotations tell the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It changes nothing.
    Reads,
    /// It changes or ends something, and no further if it is repeated.
    Sets,
    /// It changes something each time.
    Changes,
    /// It has a command do anything, on whatever network the user allows now or later.
    Runs,
}

/// A tool's arguments. The type's doc comment is the description that the model reads.
trait Arguments: DeserializeOwned + JsonSchema + Send + 'static {
    /// Gets the call approved, and changes nothing.
    fn plan(self, context: &Context) -> Result<Work, Error>;
}

/// A row of [`TOOLS`].
pub struct Tool {
    /// For the model.
    pub name: &'static str,
    /// For a person.
    pub title: &'static str,
    /// The most that it can do.
    pub effect: Effect,
    schema: fn() -> JsonObject,
    plan: fn(JsonObject, &Context) -> Result<Work, Error>,
}

/// Every tool, in the order in which they are offered.
pub const TOOLS: &[Tool] = &[
    tool::<commands::Bash>("bash", "Run a command", Effect::Runs),
    tool::<jobs::List>("job_list", "List jobs", Effect::Reads),
    tool::<jobs::Poll>("job_poll", "Read a job's output", Effect::Reads),
    tool::<jobs::Write>("job_write", "Write to a job", Effect::Runs),
    tool::<jobs::Signal>("job_signal", "Send a job a signal", Effect::Changes),
    tool::<jobs::Stop>("job_stop", "Stop a job", Effect::Sets),
    tool::<files::Read>("read_file", "Read a file", Effect::Reads),
    tool::<files::Write>("write_file", "Write a file", Effect::Sets),
    tool::<files::Edit>("edit_file", "Edit a file", Effect::Changes),
    tool::<files::Patch>("apply_patch", "Apply a patch", Effect::Changes),
    tool::<search::Search>("search", "Search in files", Effect::Reads),
    tool::<search::Glob>("glob", "Find files", Effect::Reads),
    tool::<paths::List>("list_folder", "List a folder", Effect::Reads),
    tool::<paths::Stat>("stat", "Describe a path", Effect::Reads),
    tool::<paths::Make>("make_folder", "Make a folder", Effect::Sets),
    tool::<paths::Move>("move_path", "Move a file or a folder", Effect::Changes),
    tool::<paths::Remove>("remove_path", "Remove a file or a folder", Effect::Sets),
    tool::<git::Git>("git", "Run git", Effect::Changes),
    tool::<history::Diff>("diff", "Show what a call changed", Effect::Reads),
    tool::<history::Undo>("undo", "Undo a call's changes", Effect::Changes),
];

const fn tool<A: Arguments>(name: &'static str, title: &'static str, effect: Effect) -> Tool {
    let plan = |arguments, context: &Context| {
        let parsed: A = serde_path_to_error::deserialize(Value::Object(arguments))
            .map_err(|cause| Error::invalid(format!("bad arguments: {cause}")))?;
        parsed.plan(context)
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
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if let Some(Value::String(text)) = schema.get_mut("description") {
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

impl Tool {
    /// Its name, description and schema.
    pub fn definition(&self) -> ToolDefinition {
        let mut input_schema = (self.schema)();
        let description = input_schema.remove("description").unwrap_or_default();
        let description = description.as_str().unwrap_or_default().into();
        ToolDefinition { name: self.name.into(), description, input_schema }
    }

    /// The tool of this name.
    pub fn named(name: &str) -> Result<&'static Self, Error> {
        TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let names = Vec::from_iter(TOOLS.iter().map(|tool| tool.name)).join(", ");
            Error::invalid(format!("there is no tool {name:?}; the tools are {names}"))
        })
    }
}

impl Session {
    /// The tools to offer a model, whose calls [`call_tool`](Self::call_tool) runs.
    pub fn tools(&self) -> Toolset {
        let fork = self.fork().map(|ForkUsed { name, .. }| {
            format!(
                " The workspace is the fork {name:?}, a private copy of the project. Your changes \
                 reach the user's own files only when they apply it."
            )
        });
        let instructions = format!(
            "These tools work in a sandbox around the workspace {}, where relative paths start. \
             Secrets, other files and the network are out of reach unless the user granted them. \
             A refusal names what would allow it. Only the user can do that, with `stockade allow` \
             in their own terminal and with no restart, so tell them instead of working around it.{}",
            self.workspace_at().display(),
            fork.unwrap_or_default()
        );
        Toolset { instructions, tools: TOOLS.iter().map(Tool::definition).collect() }
    }
}

fn seconds(name: &str, value: f64) -> Result<std::time::Duration, Error> {
    std::time::Duration::try_from_secs_f64(value)
        .map_err(|_| Error::invalid(format!("{name} is {value:?}, which is not a length of time")))
}
