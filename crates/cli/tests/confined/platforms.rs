//! The suite's known gaps, the manual's table and the back ends agree.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::fixture::{Project, TIMED_OUT, finish};

const GAPS: &str = include_str!("gaps.txt");
const MANUAL: &str = include_str!("../../../../docs/reference/platforms.md");

/// Heads the tests that a Mac skips. It is no column of the table.
const NOT_ON_MACOS: &str = "macOS, not run";
/// How a wait that ran out shows: a test's own, and a command's in its report or on stderr.
const TIMEOUTS: [&str; 3] = [TIMED_OUT, "\"timed_out\"", "timed out"];

/// A test that is known to fail on a platform.
struct Gap {
    platform: &'static str,
    /// The row of the manual's table.
    guarantee: &'static str,
    test: &'static str,
    /// What its failure must show. It is unknown where the suite has never run.
    failure: Option<&'static str>,
}

fn parse_gaps(list: &'static str) -> Vec<Gap> {
    let (mut gaps, mut heading) = (Vec::new(), ("", ""));
    for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(rest) = line.strip_prefix('[') {
            heading = rest.split_once("] ").unwrap();
            continue;
        }
        let (test, failure) = line.split_once(" => ").unzip();
        let (platform, guarantee) = heading;
        gaps.push(Gap { platform, guarantee, test: test.unwrap_or(line), failure });
    }
    gaps
}

fn gaps_of(platform: &str) -> Vec<Gap> {
    parse_gaps(GAPS).into_iter().filter(|gap| gap.platform == platform).collect()
}

fn this_suite() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

#[test]
fn table_lacks_a_guarantee_exactly_where_the_suite_has_a_gap() {
    let table = MANUAL.lines().skip_while(|line| !line.starts_with("| Guarantee"));
    let mut rows = table
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect::<Vec<_>>());
    let (platforms, rows) = (rows.next().unwrap(), rows.skip(1).collect::<Vec<_>>());
    let listed: BTreeSet<_> = parse_gaps(GAPS)
        .iter()
        .filter(|gap| gap.platform != NOT_ON_MACOS)
        .map(|gap| (gap.platform, gap.guarantee))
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
#[cfg(target_os = "linux")]
fn every_gap_names_a_test_and_on_linux_its_failure() {
    let tests = finish(this_suite().arg("--list")).ok();
    for Gap { platform, test, failure, .. } in parse_gaps(GAPS) {
        assert!(tests.lines().any(|line| line.starts_with(test)), "there is no test {test}");
        let is_named = failure.is_some_and(|text| !text.trim().is_empty());
        assert!(is_named || !platform.starts_with("Linux"), "{test} needs `=> TEXT`");
    }
}

fn harness_output(failures: &[(&str, &str)]) -> String {
    let mut output = String::from("\nrunning 3 tests\n\nfailures:\n\n");
    let mut summary = String::from("\nfailures:\n");
    for (test, failure) in failures {
        output += &format!("---- {test} stdout ----\n{failure}\n");
        summary += &format!("    {test}\n");
    }
    format!("{output}{summary}\ntest result: FAILED.")
}

#[test]
fn gap_excuses_only_the_failure_that_it_names() {
    let gaps = parse_gaps("[Any] Row\na::named => busy\nb::unnamed\n");
    let check = |failed: &[(&str, &str)]| {
        let found = mismatches(&gaps, failures(&harness_output(failed)));
        Vec::from_iter(found.iter().map(|it| it.lines().next().unwrap().to_owned()))
    };
    let (named, unnamed) = (("a::named", "it is busy"), ("b::unnamed", "anything"));
    let late = format!("{TIMED_OUT} it is busy");
    assert_eq!(check(&[named, unnamed]), [""; 0]);
    assert_eq!(check(&[unnamed]), ["a::named passes, so take it off the list"]);
    assert_eq!(check(&[named, unnamed, ("c::new", "")]), ["c::new fails, and is no known gap:"]);
    assert_eq!(
        check(&[("a::named", "no such file"), ("b::unnamed", "busy")]),
        ["a::named fails, but not with \"busy\":"]
    );
    assert_eq!(
        check(&[("a::named", &late), ("b::unnamed", &late)]),
        ["a::named ran out of time:", "b::unnamed ran out of time:"]
    );
}

#[test]
#[ignore = "it is a whole pass of the suite"]
fn basic_isolation_fails_at_its_known_gaps_and_nowhere_else() {
    fails_at(&gaps_of("Linux, basic"), &[]);
}

#[test]
#[cfg(target_os = "macos")]
#[ignore = "it is a whole pass of the suite"]
fn macos_fails_at_its_known_gaps_and_nowhere_else() {
    fails_at(&gaps_of("macOS"), &gaps_of(NOT_ON_MACOS));
}

#[test]
#[ignore = "`./test` asks it"]
fn host_gives_full_isolation() {
    Project::new().cli(&["run", "--isolation", "full", "--", "true"]).ok();
}

/// Judges the output of all the crates' tests, on a host that refuses full isolation.
#[test]
#[ignore = "`./test` runs it last on such a host"]
fn basic_host_fails_at_its_known_gaps_and_nowhere_else() {
    let p = Project::new().env("STOCKADE_ISOLATION", "auto");
    assert_eq!(p.report(&[], "true")["isolation"]["level"], "basic");
    let refusal = p.cli(&["run", "--isolation", "full", "--", "true"]);
    assert_eq!(refusal.code, 125, "{refusal:#?}");
    let reason = refusal.err.split(": ").nth(1).unwrap();
    println!("This host refuses full isolation. {}", refusal.err);

    let output = std::fs::read(std::env::var_os("STOCKADE_TEST_OUTPUT").unwrap()).unwrap();
    let (excused, found) =
        judge_basic_host(&gaps_of("Linux, basic"), reason, &String::from_utf8_lossy(&output));
    println!("{}", excused.join("\n"));
    assert!(found.is_empty(), "{}", found.join("\n\n"));
}

/// The failures that such a host explains, and the mismatches. `reason` is in Stockade's refusal.
fn judge_basic_host(gaps: &[Gap], reason: &str, output: &str) -> (Vec<String>, Vec<String>) {
    let (mut excused, mut found) = (Vec::new(), Vec::new());
    let passes = Vec::from_iter(output.split("\nrunning ").skip(1));
    if passes.is_empty() {
        found.push(format!("no tests ran:\n{output}"));
    }
    for pass in passes {
        if !pass.contains("\ntest result: ") {
            found.push(format!("the tests did not finish:\n{pass}"));
        }
        let mut failures = failures(pass);
        let has_run = |gap: &&Gap| {
            failures.contains_key(gap.test) || pass.contains(&format!("\ntest {} ... ", gap.test))
        };
        let mut gaps = Vec::from_iter(gaps.iter().filter(has_run));
        failures.retain(|test, printed| {
            let is_refused = printed.contains(reason) || shows_refused_unshare(printed);
            if is_refused {
                excused.push(format!("needs the namespaces that this host refuses: {test}"));
                gaps.retain(|gap| gap.test != *test);
            }
            !is_refused
        });
        excused.extend(gaps.iter().map(|gap| format!("lacks {:?}: {}", gap.guarantee, gap.test)));
        found.extend(mismatches(gaps, failures));
    }
    (excused, found)
}

/// Tests make their own mounts and networks with that program.
fn shows_refused_unshare(printed: &str) -> bool {
    printed.split("unshare: ").skip(1).any(|rest| {
        let line = rest.split(['\n', '\\']).next().unwrap();
        line.ends_with("Operation not permitted")
            || line.ends_with("Permission denied")
            || line == "unshare failed: No space left on device"
    })
}

#[test]
fn basic_host_excuses_only_its_gaps_and_what_it_refuses() {
    let gaps = parse_gaps("[Any] Row\na::named => busy\na::left_out => busy\n");
    let count = |output: &str| {
        let (excused, found) = judge_basic_host(&gaps, "can't create", output);
        (excused.len(), found.len())
    };
    let unshare = r#"err: "unshare: unshare failed: Operation not permitted\n""#;
    let known = harness_output(&[("a::named", "busy"), ("b", unshare), ("c", "it can't create")]);
    assert_eq!(count(&known), (3, 0));
    let unknown = harness_output(&[("d", "unshare: invalid option\nPermission denied")]);
    assert_eq!(count(&format!("{known}{unknown}")), (3, 1));
    assert_eq!(count(&format!("{known}\nrunning 1 test\nkilled")), (3, 1));
    assert_eq!(count("\nrunning 1 test\ntest a::named ... ok\n\ntest result: ok").1, 1);
    assert_eq!(count("error: no such option"), (0, 1));
}

fn fails_at(gaps: &[Gap], skipped: &[Gap]) {
    // These choose their own level, and have run in the ordinary pass.
    let own_level = ["platforms::", "restricted::", "basic_isolation::"];
    let areas = std::env::var("STOCKADE_TEST_AREAS").unwrap_or_default();
    let areas = Vec::from_iter(areas.split_whitespace());
    let is_run = |gap: &&Gap| areas.is_empty() || areas.iter().any(|area| gap.test.contains(area));
    let skipped = skipped.iter().map(|gap| gap.test).chain(own_level);
    let mut suite = this_suite();
    suite
        .args(skipped.flat_map(|name| ["--skip", name]))
        .args(["--test-threads", "4"])
        .args(&areas);
    suite.env("STOCKADE_TEST_BASIC", "1").env("RUST_BACKTRACE", "0");
    // The failures are read from what the harness has captured.
    let done = finish(suite.env_remove("RUST_TEST_NOCAPTURE"));
    assert!(done.out.contains("test result:"), "{done:#?}");
    let found = mismatches(gaps.iter().filter(is_run), failures(&done.out));
    assert!(found.is_empty(), "{}", found.join("\n\n"));
}

/// Each test that failed in the harness's `output`, with what it printed.
fn failures(output: &str) -> BTreeMap<&str, &str> {
    let (details, summary) = output.rsplit_once("\nfailures:\n").unwrap_or_default();
    let printed_by = |test| {
        let (_, rest) = details.split_once(&format!("\n---- {test} stdout ----\n"))?;
        rest.split("\n---- ").next()
    };
    let tests = summary.lines().map_while(|line| line.strip_prefix("    "));
    tests.map(|test| (test, printed_by(test).unwrap_or_default())).collect()
}

/// Each way in which a pass of the suite differs from its known gaps.
fn mismatches<'a>(
    gaps: impl IntoIterator<Item = &'a Gap>,
    mut failures: BTreeMap<&str, &str>,
) -> Vec<String> {
    let mut found = Vec::new();
    for Gap { test, failure, .. } in gaps {
        match (failures.remove(test), failure) {
            (None, _) => found.push(format!("{test} passes, so take it off the list")),
            (Some(printed), _) if TIMEOUTS.iter().any(|text| printed.contains(text)) => {
                found.push(format!("{test} ran out of time:\n{printed}"));
            }
            (Some(printed), Some(text)) if !printed.contains(text) => {
                found.push(format!("{test} fails, but not with {text:?}:\n{printed}"));
            }
            (Some(_), _) => {}
        }
    }
    for (test, printed) in failures {
        found.push(format!("{test} fails, and is no known gap:\n{printed}"));
    }
    found
}
