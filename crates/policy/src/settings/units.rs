//! Durations and sizes as people write them.

use std::time::Duration;

use crate::error::{Invalid, refuse};

const TIME: &[(&[&str], f64)] = &[
    (&["", "s", "sec", "secs", "second", "seconds"], 1.0),
    (&["ms"], 0.001),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hr", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86_400.0),
];

/// A lone letter is binary, as in `docker run --memory`.
const SIZE: &[(&[&str], f64)] = &[
    (&["", "b"], 1.0),
    (&["k", "ki", "kib"], 1024.0),
    (&["m", "mi", "mib"], 1024.0 * 1024.0),
    (&["g", "gi", "gib"], 1024.0 * 1024.0 * 1024.0),
    (&["t", "ti", "tib"], 1024.0 * 1024.0 * 1024.0 * 1024.0),
    (&["kb"], 1e3),
    (&["mb"], 1e6),
    (&["gb"], 1e9),
    (&["tb"], 1e12),
];

fn scaled(text: &str, units: &[(&[&str], f64)]) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let (_, scale) = units.iter().find(|(names, _)| names.contains(&unit.trim_start()))?;
    Some(number.parse::<f64>().ok()? * scale)
}

/// Parses `90`, `90s`, `500ms`, `1.5m` or `2h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Invalid> {
    match scaled(text, TIME).map(Duration::try_from_secs_f64) {
        Some(Ok(duration)) => Ok(duration),
        _ => refuse!("{text:?} is not a duration; write it like 90s, 500ms or 2m"),
    }
}

/// Parses `4096`, `512KiB`, `1.5GiB` or `2GB`. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64, Invalid> {
    match scaled(text, SIZE) {
        Some(bytes) if bytes < i64::MAX as f64 => Ok(bytes as u64),
        _ => refuse!("{text:?} is not a size; write it like 512MiB or 2GiB"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_scale_the_number() {
        assert_eq!(parse_duration("90"), Ok(Duration::from_secs(90)));
        assert_eq!(parse_duration("0.5s"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_duration(" 2 Min"), Ok(Duration::from_secs(120)));
        assert_eq!(parse_size("1.5KiB"), Ok(1536));
        assert_eq!(parse_size("2 GB"), Ok(2_000_000_000));
    }

    #[test]
    fn malformed_quantities_are_refused() {
        for text in ["", "-1", "1e9", "NaN", "1..2", "5 parsecs", "1,5", "é", &"9".repeat(400)] {
            assert!(parse_duration(text).is_err() && parse_size(text).is_err(), "{text}");
        }
    }
}
