//! What must hold of the framing, whatever a peer sends.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::protocol::framing::{self, Bounds, MAX_DEPTH};
use crate::rpc::client::message::{Message, decode};

/// Its strings are full of what gives a message its shape.
fn value() -> impl Strategy<Value = Value> {
    let text = r#"[\[\]{},"\\\n\x1bé]{0,5}"#;
    let leaf =
        prop_oneof![text.prop_map(Value::from), (-1..3).prop_map(Value::from), Just(Value::Null)];
    leaf.prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text, inner, 0..4).prop_map(|fields| json!(fields)),
        ]
    })
}

/// The levels of nesting, and the values inside, of which an empty list or object holds one.
fn shape(value: &Value) -> (usize, usize) {
    let inside: Vec<_> = match value {
        Value::Array(items) => items.iter().map(shape).collect(),
        Value::Object(fields) => fields.values().map(shape).collect(),
        _ => return (0, 0),
    };
    let depth = 1 + inside.iter().map(|it| it.0).max().unwrap_or(0);
    (depth, inside.len().max(1) + inside.iter().map(|it| it.1).sum::<usize>())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn limits_count_the_shape_and_not_the_text(value in value(), spare in 0..2_usize) {
        let (depth, values) = shape(&value);
        let fits = |values, line: &str| Bounds { bytes: 1 << 20, values }.check(line.as_bytes()).is_ok();
        prop_assert!(fits(values, &value.to_string()));
        prop_assert!(values == 0 || !fits(values - 1, &value.to_string()));
        let levels = MAX_DEPTH + 1 - depth - spare;
        let nested = format!("{}{value}{}", "[".repeat(levels), "]".repeat(levels));
        prop_assert_eq!(fits(usize::MAX, &nested), spare == 1);
    }

    #[test]
    fn bad_line_costs_only_itself(noise in vec(any::<u8>(), 0..40), value in value()) {
        let input = [&noise[..], format!("\n{value}\r\n\n").as_bytes()].concat();
        let input = &mut &input[..];
        let last = std::iter::from_fn(|| framing::read(input).unwrap()).last();
        prop_assert_eq!(last.unwrap().unwrap(), value);
    }

    #[test]
    fn nothing_from_a_server_reaches_a_terminal_raw(
        fields in btree_map(select(&["id", "method", "params", "result", "error"][..]), prop_oneof![
            value(),
            select(&["event", "approval.requested"][..]).prop_map(Value::from),
            Just(json!(1)),
            "[\x00-\x7f\u{9b}]{3}".prop_map(|text| json!({ "code": 1, "message": text, "data": { "code": "io" } })),
        ], 0..4),
        noise in vec(any::<u8>(), 0..2),
    ) {
        let shown = match decode(&[json!(fields).to_string().as_bytes(), &noise].concat()) {
            Err(reason) => reason,
            Ok(Message::Response { outcome: Err(error), .. }) => error.message,
            Ok(_) => String::new(),
        };
        prop_assert!(!shown.contains(char::is_control), "{shown:?}");
    }
}
