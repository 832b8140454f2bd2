//! `stockade doctor`.

use crate::print;

pub fn doctor(json: bool) -> u8 {
    let diagnosis = stockade::doctor();
    if json {
        print::json(&diagnosis);
    } else {
        for check in &diagnosis.checks {
            print::line(&format!(
                "{:8} {}: {}",
                if check.ok { "ok" } else { "missing" },
                check.name,
                check.detail
            ));
            if let Some(remedy) = &check.remedy {
                print::line(&format!("{:8} remedy: {remedy}", ""));
            }
        }
        print::line(&match &diagnosis.isolation {
            None => "No command can run here.".into(),
            Some(found) if found.missing.is_empty() => {
                format!("Commands get {} isolation.", found.level)
            }
            Some(found) => format!(
                "Commands get {} isolation, except: {}.",
                found.level,
                found.missing.join("; ")
            ),
        });
    }
    u8::from(diagnosis.isolation.is_none())
}
