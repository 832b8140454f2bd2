//! `stockade doctor`.

use crate::print;

pub fn doctor(json: bool) -> u8 {
    let diagnosis = stockade::doctor();
    print::result(json, &diagnosis, || {
        for check in &diagnosis.checks {
            let state = if check.ok { "ok" } else { "missing" };
            print::line(&format!("{state:8} {}: {}", check.name, check.detail));
            check.remedy.iter().for_each(|it| print::line(&format!("{:8} remedy: {it}", "")));
        }
        let Some(found) = &diagnosis.isolation else {
            return print::line("No command can run here.");
        };
        let except = if found.missing.is_empty() { "" } else { ", except: " };
        let missing = found.missing.join("; ");
        print::line(&format!("Commands get {} isolation{except}{missing}.", found.level));
    });
    u8::from(diagnosis.isolation.is_none())
}
