//! `stockade trust`, `restore` and `cache`.

use std::path::PathBuf;

use serde_json::json;
use stockade::{CacheScope, Error, Sandbox};

use crate::arguments::{Cache, CacheAction};
use crate::print;

pub fn trust(sandbox: &Sandbox, json: bool) -> Result<u8, Error> {
    let text = sandbox.trust()?;
    if json {
        print::json(&json!({ "trusted": text }));
    } else {
        print::line("Trusted stockade.toml, for as long as it reads:");
        text.lines().for_each(|line| print::line(&format!("    {}", line.replace('\t', "    "))));
    }
    Ok(0)
}

/// With no path it only lists: what is in quarantine would be obeyed as soon as it is back.
pub fn restore(sandbox: &Sandbox, paths: &[PathBuf], json: bool) -> Result<u8, Error> {
    // One that can't be restored doesn't keep the others back.
    let mut outcome = Ok(0);
    for path in paths {
        match (sandbox.restore(path), path.display().to_string()) {
            (Ok(()), path) if json => print::json(&json!({ "restored": path })),
            (Ok(()), path) => print::line(&format!("Restored {path}")),
            (Err(error), _) => {
                if let Err(earlier) = std::mem::replace(&mut outcome, Err(error)) {
                    print::note(&earlier.to_string());
                }
            }
        }
    }
    if !paths.is_empty() {
        return outcome;
    }
    let items = sandbox.quarantined()?;
    if json {
        print::json(&items);
        return Ok(0);
    }
    for item in &items {
        print::line(&format!("{} ({}), kept in {}", item.path, item.rule, item.stored));
    }
    print::line(if items.is_empty() {
        "Nothing is in quarantine."
    } else {
        "`stockade restore PATH...` puts them in place."
    });
    Ok(0)
}

pub fn cache(arguments: Cache, json: bool) -> Result<u8, Error> {
    let sandbox = arguments.workspace.sandbox();
    let scope = if arguments.all { CacheScope::All } else { CacheScope::Workspace };
    if arguments.clear || arguments.action == Some(CacheAction::Clear) {
        let in_use = sandbox.clear_caches(scope)?;
        if in_use > 0 {
            print::note(&format!("layers that running commands use were left alone: {in_use}"));
        }
    }
    let caches = sandbox.caches(scope)?;
    if json {
        print::json(&caches);
    } else if caches.is_empty() {
        print::line("There are no cache layers.");
    } else {
        caches.iter().for_each(|cache| {
            print::line(&format!("{:9.1} MiB  {}", cache.bytes as f64 / 1048576.0, cache.folder))
        });
    }
    Ok(0)
}
