//! The protocol's JSON Schema.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::methods::METHODS;
use crate::rpc::protocol::results::{ApprovalRequested, ApprovalResolved, LIMITS, SessionEvent};
use crate::rpc::protocol::{EVENT, Failure, REQUESTED, RESOLVED, VERSION};

/// The JSON Schema that every message of the protocol matches. Beside it, `methods` gives each
/// method's `params` and `result`, and `notifications` each notification's `params`.
pub fn protocol_schema() -> Value {
    let mut read = SchemaSettings::draft2020_12().into_generator();
    let mut written = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let id = json!({ "type": ["string", "number", "null"] });
    let message = |mut properties: Value, required: &[&str]| {
        properties["jsonrpc"] = json!({ "const": "2.0" });
        let required = [&["jsonrpc"], required].concat();
        json!({ "type": "object", "properties": properties, "required": required })
    };

    let (mut methods, mut messages, mut results) = (Map::new(), Vec::new(), Vec::new());
    for method in METHODS {
        let (params, result) = (method.describe)(&mut read, &mut written);
        let name = json!({ "const": method.name });
        messages.push(message(json!({ "id": id, "method": name, "params": params }), &["method"]));
        methods.insert(method.name.into(), json!({ "params": params, "result": result }));
        if !results.contains(&result) {
            results.push(result);
        }
    }
    let mut notifications = Map::new();
    let about = "The `id` of the request that waits for this, if one does.";
    let cause = json!({ "type": ["string", "number"], "description": about });
    for (name, mut params) in [
        (EVENT, written.subschema_for::<SessionEvent<'_>>()),
        (REQUESTED, written.subschema_for::<ApprovalRequested>()),
        (RESOLVED, written.subschema_for::<ApprovalResolved<'_>>()),
    ] {
        params.insert("properties".into(), json!({ "cause": cause }));
        messages.push(message(
            json!({ "method": { "const": name }, "params": params }),
            &["method", "params"],
        ));
        notifications.insert(name.into(), json!({ "params": params }));
    }
    messages.push(message(json!({ "id": id, "result": { "anyOf": results } }), &["id", "result"]));
    messages.push(message(
        json!({ "id": id, "error": written.subschema_for::<Failure>() }),
        &["id", "error"],
    ));

    // The types on both sides are plain words, whose schemas are the same either way.
    let mut definitions = read.take_definitions(true);
    definitions.extend(written.take_definitions(true));
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Stockade protocol",
        "protocol": VERSION,
        "limits": LIMITS,
        "methods": methods,
        "notifications": notifications,
        "anyOf": messages,
        "$defs": definitions,
    })
}
