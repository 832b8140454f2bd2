//! Translates the paths in messages, for a client on Windows whose server runs in WSL.
//!
//! What a command reads or prints is no path here: scripts, arguments, variables and output stay
//! as they are.

mod paths;

use serde_json::Value;
use stockade_policy::{GrantKind, Settings, Target};

pub use self::paths::WindowsPaths;
use crate::{Error, Sandbox};

/// The parameters that hold paths, with those of a policy.
#[rustfmt::skip]
const PATHS_IN: &[&str] =
    &["workspace", "cwd", "path", "paths", "to", "read", "write", "deny", "hide", "read_only", "sockets"];
/// The parameters that hold more of them.
const NESTED_IN: &[&str] = &["calls", "arguments", "policy", "files"];

/// The fields of results that hold paths.
#[rustfmt::skip]
const PATHS_OUT: &[&str] =
    &["workspace", "path", "paths", "from", "copy", "repository", "conflicts", "discarded", "skipped"];
/// The fields of results that keep Linux's spelling: what is approved, what is meant for a model,
/// and the paths of URLs.
const VERBATIM_OUT: &[&str] = &["arguments", "tools", "hosts"];

/// Gives the path by which a command finds a program.
const VERBATIM_METHOD: &str = "fs.which";

impl WindowsPaths {
    pub fn translate_options(&self, sandbox: &mut Sandbox) -> Result<(), Error> {
        let Sandbox { workspace, state, configs, settings, .. } = sandbox;
        let Settings { read, write, deny, hide, read_only, sockets, .. } = settings;
        let lists = [configs, read, write, deny, hide, read_only, sockets].into_iter().flatten();
        for path in lists.chain(workspace).chain(state) {
            if let Some(text) = path.to_str() {
                *path = self.to_linux(text)?.into();
            }
        }
        Ok(())
    }

    pub fn translate_params(&self, params: &mut Value) -> Result<(), Error> {
        let mut translate = |text: &mut String| self.to_linux(text).map(|path| *text = path);
        if let Value::Array(items) = params {
            return items.iter_mut().try_for_each(|item| self.translate_params(item));
        }
        for (name, value) in params.as_object_mut().into_iter().flatten() {
            match name.as_str() {
                "grant" => granted_paths(value).try_for_each(&mut translate)?,
                // Its `deny` lists hosts.
                "network" => value
                    .get_mut("sockets")
                    .into_iter()
                    .flat_map(texts)
                    .try_for_each(&mut translate)?,
                name if PATHS_IN.contains(&name) => texts(value).try_for_each(&mut translate)?,
                name if NESTED_IN.contains(&name) => {
                    // A model's arguments may come as text.
                    if let Some(Ok(object @ Value::Object(_))) = value.as_str().map(str::parse) {
                        *value = object;
                    }
                    self.translate_params(value)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A response to `method`, or a notification of that name.
    pub fn translate_line(&self, method: &str, line: Vec<u8>) -> Vec<u8> {
        let message = serde_json::from_slice(&line).ok().filter(|_| method != VERBATIM_METHOD);
        let Some(mut message) = message else { return line };
        self.translate_result(&mut message);
        format!("{message}\n").into()
    }

    fn translate_result(&self, result: &mut Value) {
        let translate = |text: &mut String| *text = self.to_windows(text);
        if let Value::Array(items) = result {
            return items.iter_mut().for_each(|item| self.translate_result(item));
        }
        // Otherwise it is a host, a setting or the text of a symlink.
        let is_target_a_path = result["target"].as_str().is_some_and(|it| it.starts_with('/'))
            && result.get("operation").or(result.get("scope")).is_some();
        let is_entry = result.get("modified_ms").is_some();
        for (name, value) in result.as_object_mut().into_iter().flatten() {
            match name.as_str() {
                "grant" => granted_paths(value).for_each(translate),
                "target" if is_target_a_path => texts(value).for_each(translate),
                "name" if is_entry => texts(value).for_each(translate),
                name if PATHS_OUT.contains(&name) => texts(value).for_each(translate),
                name if VERBATIM_OUT.contains(&name) => {}
                _ => self.translate_result(value),
            }
        }
    }
}

/// A string, or those in a list.
fn texts(value: &mut Value) -> impl Iterator<Item = &mut String> {
    let items = match value {
        Value::Array(items) => &mut items[..],
        other => std::slice::from_mut(other),
    };
    items.iter_mut().filter_map(|it| if let Value::String(text) = it { Some(text) } else { None })
}

/// The words of a grant that follow a flag which takes a path.
fn granted_paths(grant: &mut Value) -> impl Iterator<Item = &mut String> {
    let mut is_next = false;
    texts(grant).filter(move |word| {
        let takes_path = GrantKind::of_flag(word).is_some_and(|kind| kind.target == Target::Path);
        std::mem::replace(&mut is_next, takes_path)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths() -> WindowsPaths {
        WindowsPaths::new(None, Some("U".into()))
    }

    #[test]
    fn only_the_paths_of_a_request_change() {
        let request = |path: &str| {
            let call = json!({ "cwd": path, "script": r"C:\a", "argv": [r"C:\a"], "env": { "path": r"C:\a" } });
            let network = json!({ "sockets": [path], "deny": [r"a\b"] });
            json!({
                "workspace": path, "workspace_at": "/w", "paths": [path], "content": r"C:\a", "pattern": r"\d",
                "grant": ["--allow-host", r"a\b", "--allow-read", path],
                "calls": [{ "arguments": call }],
                "policy": { "files": { "deny": [path] }, "network": network },
            })
        };
        let mut params = request(r"C:\a");
        paths().translate_params(&mut params).unwrap();
        assert_eq!(params, request("/mnt/c/a"));
        let mut params = json!({ "arguments": r#"{"path": "C:\\a"}"# });
        paths().translate_params(&mut params).unwrap();
        assert_eq!(params, json!({ "arguments": { "path": "/mnt/c/a" } }));
    }

    #[test]
    fn only_the_paths_of_a_result_change() {
        let result = |path: &str| {
            let denial =
                json!({ "operation": "read", "target": path, "grant": ["--allow-read", path] });
            json!({ "id": "/a", "result": {
                "workspace": path, "workspace_at": "/mnt/c/a", "stdout": { "text": "/mnt/c/a" },
                "denials": [denial, { "operation": "connect", "target": "a.test:443" }],
                "hosts": [{ "requests": [{ "path": "/v1" }] }], "changes": [{ "path": path }],
                "link": { "kind": "symlink", "target": "/mnt/c/a" },
            }})
        };
        let translated = |method| {
            let line = paths().translate_line(method, result("/mnt/c/a").to_string().into());
            serde_json::from_slice::<Value>(&line).unwrap()
        };
        assert_eq!(translated("exec"), result(r"C:\a"));
        assert_eq!(translated("fs.which"), result("/mnt/c/a"));
    }
}
