//! Turns the settings of Anthropic's sandbox-runtime into a policy file.
//!
//! A permission that has no equivalent is left out, with a warning. A restriction that has none is an
//! error, and so is an unknown key, which might be one.

mod files;
mod network;
mod section;

use toml::Table;

use self::section::Section;
use crate::error::{Invalid, refuse};
use crate::files::places::Places;
use crate::host::Host;

/// They name sandbox-runtime's own tools, or shape its messages.
const IRRELEVANT: &[&str] = &[
    "$schema",
    "allowPty",
    "bwrapPath",
    "ignoreViolations",
    "javaAgentJarPath",
    "mandatoryDenySearchDepth",
    "ripgrep",
    "seccomp",
    "socatPath",
    "windows",
];

const UNSUPPORTED_PERMISSIONS: &[&str] = &[
    "allowAppleEvents",
    "allowNestedUserNamespaces",
    "enableWeakerNestedSandbox",
    "enableWeakerNetworkIsolation",
    "git",
];

/// The policy as it grows.
#[derive(Default)]
struct Draft {
    policy: Table,
    warnings: Vec<String>,
}

impl Draft {
    /// Adds to the list at `table.key`, once.
    fn add(&mut self, table: &str, key: &str, value: impl Into<toml::Value>) {
        let table = self.policy.entry(table).or_insert(Table::new().into()).as_table_mut();
        let list = table.map(|table| table.entry(key).or_insert(toml::Value::Array(Vec::new())));
        let value = value.into();
        if let Some(list) =
            list.and_then(toml::Value::as_array_mut).filter(|list| !list.contains(&value))
        {
            list.push(value);
        }
    }

    fn leave_out(&mut self, section: &mut Section, keys: &[&str]) {
        for key in keys {
            if section.take_if_set(key) {
                self.warnings.push(format!("{} has no equal, and is left out", section.name(key)));
            }
        }
    }

    /// `default: "allow"` opens what no list names.
    fn keep_closed(&mut self, section: &mut Section) -> Result<(), Invalid> {
        let name = section.name("default");
        match section.take::<Option<String>>("default")?.as_deref() {
            None | Some("deny") => {}
            Some("allow") => {
                self.warnings.push(format!("{name} is left out: only what is listed is allowed"))
            }
            Some(other) => refuse!("{name} is {other:?}, not \"allow\" or \"deny\""),
        }
        Ok(())
    }
}

/// The text of a policy file, and warnings of where it allows less than `content` does.
pub fn import_sandbox_runtime(
    host: &dyn Host,
    places: &Places,
    content: &[u8],
) -> Result<(String, Vec<String>), Invalid> {
    let mut top = Section::parse(content)?;
    let mut draft = Draft::default();
    let (mut credentials, filesystem) = (top.section("credentials")?, top.section("filesystem")?);
    files::import(&mut draft, host, places, filesystem, credentials.sections("files")?)?;
    network::import(&mut draft, top.section("network")?, credentials)?;
    draft.keep_closed(&mut top)?;
    draft.leave_out(&mut top, UNSUPPORTED_PERMISSIONS);
    top.finish(IRRELEVANT)?;
    Ok((draft.policy.to_string(), draft.warnings))
}
