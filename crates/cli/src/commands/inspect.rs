//! `stockade policy` and `stockade explain`.

use stockade::{Attempt, Error, ListedRule};

use crate::arguments::{Explain, Policy, PolicyAction, Verb};
use crate::print;

pub fn policy(arguments: Policy, json: bool) -> Result<u8, Error> {
    if let Some(PolicyAction::Import { file, workspace }) = arguments.action {
        return super::agents::import(&workspace.sandbox(), &file, json);
    }
    if arguments.schema {
        stockade::front_end::policy_schema().lines().for_each(print::line);
        return Ok(0);
    }
    if arguments.seatbelt {
        let profile = arguments.options.sandbox().seatbelt_profile()?;
        match json {
            true => print::json(&serde_json::json!({ "profile": profile })),
            false => print::whole(profile.as_bytes())?,
        }
        return Ok(0);
    }
    let listing = arguments.options.sandbox().policy()?;
    print::result(json, &listing, || {
        listing.warnings.iter().for_each(|warning| print::note(warning));
        let width =
            listing.rules.iter().map(|rule| rule.target.chars().count()).max().unwrap_or(0).min(60);
        for rule in &listing.rules {
            let ListedRule { effect, target, reason, source, .. } = rule;
            let comma = if reason.is_empty() { "" } else { ", " };
            print::line(&format!("{effect:9} {target:width$}  {reason}{comma}{source}"));
        }
    });
    Ok(0)
}

pub fn explain(Explain { verb, target, options }: Explain, json: bool) -> Result<u8, Error> {
    let attempt = match verb {
        Verb::Read => Attempt::Read(target.into()),
        Verb::Write => Attempt::Write(target.into()),
        Verb::Connect => Attempt::Connect(target.to_string_lossy().into()),
        Verb::Request => Attempt::Request(target.to_string_lossy().into()),
        Verb::Env => Attempt::Env(target),
    };
    let decision = options.sandbox().explain(&attempt)?;
    print::result(json, &decision, || {
        let verdict = if decision.allowed { "allowed" } else { "denied" };
        print::line(&format!("{verdict}: {} ({})", decision.rule, decision.source));
        if !decision.allowed {
            print::line(&stockade::front_end::describe_grant(decision.grant.as_deref()));
        }
        if let Some(line) = decision.allow_line() {
            print::line(&format!("or from now on with: {line}"));
        }
    });
    Ok(u8::from(!decision.allowed))
}
