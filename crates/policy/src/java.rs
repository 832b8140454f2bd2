//! Options for every JVM that a command starts.

/// No other variable reaches every JVM without overriding its arguments.
pub const TOOL_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// A system property's value as one word of [`TOOL_OPTIONS`], which has quotes and no escapes.
pub fn quoted(value: &str) -> String {
    match value.contains(|it: char| it.is_whitespace() || it == '\'' || it == '"') {
        true => format!("\"{}\"", value.replace('"', "\"'\"'\"")),
        false => value.into(),
    }
}
