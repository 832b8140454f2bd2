//! The tools that a model is offered, and their results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A tool, as a model's API takes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// What the model calls it by.
    pub name: String,
    /// What it does, in words for the model.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Map<String, Value>,
}

/// What a model is told of a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Toolset {
    /// A paragraph for the system prompt, on the workspace and on refusals.
    pub instructions: String,
    /// The tools that it may call.
    pub tools: Vec<ToolDefinition>,
}

/// What a model's call of a tool came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolResult {
    /// What to show the model. It is never empty, and has a size that suits a model.
    pub text: String,
    /// Pictures that the call read or made.
    pub images: Vec<Image>,
    /// The same for a program: the report of a command, or `error` for a failure. Null for an image.
    pub data: Value,
    /// True of a refusal, a non-zero exit, and a diff that was cut.
    pub is_error: bool,
}

/// A picture in a format that models take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Image {
    /// Its MIME type.
    pub mime: String,
    /// Its bytes in base64.
    pub data: String,
}
