//! `stockade allow` and `trust`.

use serde_json::json;
use stockade::{Error, Grant, GrantScope, RememberedGrant, Sandbox};

use crate::arguments::Allow;
use crate::print;

pub fn allow(arguments: Allow, json: bool) -> Result<u8, Error> {
    let sandbox = arguments.workspace.sandbox();
    let Some(kind) = arguments.kind else {
        let mut all = sandbox.remembered()?;
        all.retain(|it| !arguments.global || it.scope == GrantScope::Global);
        print::list(json, &all, "No grants are remembered.", |it| print::line(&described(it)));
        return Ok(0);
    };
    let grant = Grant::of_kind(&kind, &arguments.targets)?;
    let scope = if arguments.global { GrantScope::Global } else { GrantScope::Repository };
    let (verb, change) = match arguments.remove {
        true => ("Removed", sandbox.forget(&grant, scope)?),
        false => ("Allowed", sandbox.remember(&grant, scope)?),
    };
    print::result(json, &change, || {
        change.grants.iter().for_each(|it| print::line(&format!("{verb} {}", described(it))));
        match change.live_runs {
            0 => {}
            1 => print::line("One running command was told."),
            count => print::line(&format!("{count} running commands were told.")),
        }
        change.warnings.iter().for_each(|warning| print::note(warning));
    });
    Ok(0)
}

fn described(RememberedGrant { kind, target, scope, .. }: &RememberedGrant) -> String {
    let place = if *scope == GrantScope::Global { "everywhere" } else { "this repository" };
    format!("{} ({place})", format!("{kind} {target}").trim_end())
}

pub fn trust(sandbox: &Sandbox, json: bool) -> Result<u8, Error> {
    let text = sandbox.trust()?;
    print::result(json, &json!({ "trusted": text }), || {
        print::line("Trusted stockade.toml, for as long as it reads:");
        text.lines().for_each(|line| print::line(&format!("    {}", line.replace('\t', "    "))));
    });
    Ok(0)
}
