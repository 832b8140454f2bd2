//! A duration or a size in a policy file: a number, or text with a unit.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Invalid, refuse};
use crate::settings::{parse_duration, parse_size};

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or text such as \"90s\" or \"2GiB\"")]
enum Quantity {
    Number(f64),
    Text(String),
}

impl Quantity {
    fn text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Quantity")]
pub struct Time(pub Duration);

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Quantity")]
pub struct Size(pub u64);

impl TryFrom<Quantity> for Time {
    type Error = Invalid;

    fn try_from(quantity: Quantity) -> Result<Self, Invalid> {
        match parse_duration(&quantity.text())? {
            Duration::ZERO => refuse!("the time must be above zero"),
            duration => Ok(Self(duration)),
        }
    }
}

impl TryFrom<Quantity> for Size {
    type Error = Invalid;

    fn try_from(quantity: Quantity) -> Result<Self, Invalid> {
        parse_size(&quantity.text()).map(Self)
    }
}
