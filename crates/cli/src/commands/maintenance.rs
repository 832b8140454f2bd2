//! `stockade restore`, `cache` and `gc`.

use std::path::PathBuf;

use serde_json::json;
use stockade::{CacheScope, Collect, Error, Sandbox};

use crate::arguments::{Cache, CacheAction, Gc};
use crate::print;

/// With no path it only lists: what is in quarantine would take effect as soon as it is back.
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
    print::list(json, &items, "Nothing is in quarantine.", |item| {
        print::line(&format!("{} ({}), kept in {}", item.path, item.rule, item.stored));
    });
    if !json && !items.is_empty() {
        print::line("`stockade restore PATH...` puts them in place.");
    }
    Ok(0)
}

pub fn cache(arguments: Cache, json: bool) -> Result<u8, Error> {
    let sandbox = arguments.workspace.sandbox();
    let scope = if arguments.all { CacheScope::All } else { CacheScope::Workspace };
    if arguments.action == Some(CacheAction::Clear) {
        let in_use = sandbox.clear_caches(scope)?;
        if in_use > 0 {
            print::note(&format!("layers that running commands use were left alone: {in_use}"));
        }
    }
    print::list(json, &sandbox.caches(scope)?, "There are no cache layers.", |cache| {
        print::line(&format!("{:>13}  {}", print::size(cache.bytes), cache.folder));
    });
    Ok(0)
}

pub fn gc(arguments: &Gc, json: bool) -> Result<u8, Error> {
    let all = Sandbox::new().gc(Collect::new().now(arguments.now).purge(arguments.purge))?;
    print::list(json, &all, "There is nothing to free.", |it| {
        let unknown = "a workspace that has not been used since an upgrade";
        let workspace = it.workspace.as_deref().unwrap_or(unknown);
        let size = print::size(it.freed_bytes);
        print::line(&match it.days_left {
            Some(days) => {
                format!("{workspace} is gone; its state goes in {days} days, or with --now")
            }
            None if it.kept.is_empty() => format!("Freed {size} of {workspace}"),
            None => format!(
                "Freed {size} of {workspace}; --purge also deletes its {}",
                it.kept.join(" and ")
            ),
        });
    });
    Ok(0)
}
