//! The suite's known gaps, the manual's table and the back ends agree.

use std::collections::BTreeSet;
use std::process::Command;

use crate::fixture::finish;

const GAPS: &str = include_str!("gaps.txt");
const MANUAL: &str = include_str!("../../../../docs/reference/platforms.md");

/// Heads the tests that a Mac skips. It is no column of the table.
const NOT_ON_MACOS: &str = "macOS, not run";

/// Each gap's platform, guarantee and test.
fn gaps() -> Vec<[&'static str; 3]> {
    let (mut gaps, mut heading) = (Vec::new(), ("", ""));
    for line in GAPS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.strip_prefix('[') {
            Some(rest) => heading = rest.split_once("] ").unwrap(),
            None => gaps.push([heading.0, heading.1, line]),
        }
    }
    gaps
}

#[test]
fn table_lacks_a_guarantee_exactly_where_the_suite_has_a_gap() {
    let table = MANUAL.lines().skip_while(|line| !line.starts_with("| Guarantee"));
    let mut rows = table
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect::<Vec<_>>());
    let (platforms, rows) = (rows.next().unwrap(), rows.skip(1).collect::<Vec<_>>());
    let listed: BTreeSet<_> = gaps()
        .iter()
        .filter(|gap| gap[0] != NOT_ON_MACOS)
        .map(|&[platform, row, _]| (platform, row))
        .collect();
    // The suite runs on Linux, and wherever else it has gaps listed.
    let is_run = |name: &str| name.starts_with("Linux") || listed.iter().any(|gap| gap.0 == name);
    let mut lacking = BTreeSet::new();
    for row in &rows {
        assert_eq!(row.len(), platforms.len(), "{row:?}");
        let cells = platforms.iter().zip(row).filter(|(platform, _)| is_run(platform));
        lacking.extend(
            cells.filter(|(_, cell)| !cell.starts_with("Yes")).map(|(at, _)| (*at, row[0])),
        );
    }
    assert_eq!(lacking, listed);
}

#[test]
#[ignore = "it is a whole pass of the suite"]
fn basic_isolation_fails_at_its_known_gaps_and_nowhere_else() {
    fails_at_the_gaps_of("Linux, basic", []);
}

#[test]
#[cfg(target_os = "macos")]
#[ignore = "it is a whole pass of the suite"]
fn macos_fails_at_its_known_gaps_and_nowhere_else() {
    let skipped = gaps().into_iter().filter(|gap| gap[0] == NOT_ON_MACOS).map(|gap| gap[2]);
    fails_at_the_gaps_of("macOS", skipped);
}

fn fails_at_the_gaps_of(platform: &str, skipped: impl IntoIterator<Item = &'static str>) {
    let mut suite = Command::new(std::env::current_exe().unwrap());
    suite.args(skipped.into_iter().flat_map(|name| ["--skip", name]));
    // Some gaps wait for what never happens, and must not hold the others up.
    suite.args(["--test-threads", "4", "--skip", "platforms::", "--skip", "restricted::"]);
    let done = finish(suite.env("STOCKADE_TEST_BASIC", "1").env("RUST_BACKTRACE", "0"));
    assert!(done.out.contains("test result:"), "{done:#?}");
    let summary = done.out.rsplit_once("\nfailures:\n").map_or("", |(_, summary)| summary);
    let failed: BTreeSet<_> = summary.lines().map_while(|line| line.strip_prefix("    ")).collect();
    let known = gaps().into_iter().filter(|gap| gap[0] == platform).map(|gap| gap[2]);
    let known: BTreeSet<_> = known.collect();
    let (new, closed) = (&failed - &known, &known - &failed);
    assert!(new.is_empty(), "{}\nthese fail and are no known gap: {new:#?}", done.out);
    assert!(closed.is_empty(), "these pass, so take them off the list: {closed:#?}");
}
