//! `stockade doctor`.

use std::process::Command;

use stockade::front_end::shell_words;
use stockade::{Diagnosis, Error, ErrorCode, Fix, IsolationLevel};

use crate::print;

pub fn doctor(fixes: bool, json: bool) -> Result<u8, Error> {
    let mut diagnosis = stockade::doctor();
    if !fixes {
        show(&diagnosis, json);
        return Ok(u8::from(diagnosis.isolation.is_none()));
    }
    let Some(fix) = diagnosis.fix()? else {
        show(&diagnosis, json);
        print::note(match diagnosis.checks.iter().all(|it| it.ok) {
            true => "there is nothing to fix",
            false => "nothing was changed: --fix can't carry out these remedies, so they are yours",
        });
        return Ok(status(&diagnosis));
    };
    if is_agreed(&fix) {
        fix.apply()?;
        diagnosis = diagnose_anew(&fix)?;
        show(&diagnosis, json);
        print::note(match diagnosis.fix()? {
            None => "the profile is installed",
            Some(_) => "the profile is installed, but user namespaces are still refused",
        });
    } else {
        show(&diagnosis, json);
        print::note("nothing was changed");
    }
    Ok(status(&diagnosis))
}

/// After `--fix`, success means the best isolation that this platform has.
fn status(diagnosis: &Diagnosis) -> u8 {
    let is_best = |it: &stockade::Isolation| {
        it.level == IsolationLevel::Full || diagnosis.checks.iter().all(|it| it.ok)
    };
    u8::from(!diagnosis.isolation.as_ref().is_some_and(is_best))
}

fn is_agreed(fix: &Fix) -> bool {
    print::note(&format!("{:?} needs this AppArmor profile for full isolation:", fix.program));
    print::block(fix.profile.lines());
    print::note("these commands load and install it, with the profile as their input:");
    print::block(fix.commands.iter().map(|words| shell_words(words.iter().map(String::as_str))));
    if let Some(warning) = &fix.warning {
        print::note(warning);
    }
    print::confirm("Run them?")
}

/// A profile attaches to a program when that starts.
fn diagnose_anew(fix: &Fix) -> Result<Diagnosis, Error> {
    let output = Command::new(&fix.program).args(["doctor", "--json"]).output();
    output.and_then(|it| Ok(serde_json::from_slice(&it.stdout)?)).map_err(|cause| {
        Error::new(ErrorCode::Io, format!("the profile is installed, but can't be tried: {cause}"))
    })
}

fn show(diagnosis: &Diagnosis, json: bool) {
    print::result(json, diagnosis, || {
        for check in &diagnosis.checks {
            let state = if check.ok { "ok" } else { "missing" };
            print::line(&format!("{state:8} {}: {}", check.name, check.detail));
            if let Some(remedy) = &check.remedy {
                print::line(&format!("{:8} remedy: {remedy}", ""));
            }
        }
        let Some(found) = &diagnosis.isolation else {
            return print::line("No command can run here.");
        };
        let except = if found.missing.is_empty() { "" } else { ", except: " };
        let missing = found.missing.join("; ");
        print::line(&format!("Commands get {} isolation{except}{missing}.", found.level));
        if std::env::var("STOCKADE_ISOLATION").is_ok_and(|it| it == "basic")
            && found.level != IsolationLevel::Basic
        {
            print::line("While $STOCKADE_ISOLATION is `basic`, they get that instead.");
        }
    });
}
