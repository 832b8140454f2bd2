//! Maps the user into the new user namespace, under the same ids as on the host.

use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::Mutex;

use rustix::process::{
    DumpableBehavior, dumpable_behavior, getegid, geteuid, set_dumpable_behavior,
};

use crate::Error;
use crate::linux::host;

/// Held while a host that isn't dumpable is made so.
static DUMPABLE: Mutex<()> = Mutex::new(());

pub fn map(init: i32) -> Result<(), Error> {
    let explain = |cause| Error::new("map your user id", cause).remedy(host::namespace_remedy());
    map_while_dumpable(init).map_err(explain)
}

fn map_while_dumpable(init: i32) -> io::Result<()> {
    let _only_one = stockade_fs::lock(&DUMPABLE);
    if geteuid().is_root() || dumpable_behavior()? == DumpableBehavior::Dumpable {
        return write_maps(init);
    }
    // The /proc files of a process that isn't dumpable belong to root, and init shares that flag.
    set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    let written = write_maps(init);
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    written
}

fn write_maps(init: i32) -> io::Result<()> {
    let write = |name: &str, text: &str| {
        File::options().write(true).open(format!("/proc/{init}/{name}"))?.write_all(text.as_bytes())
    };
    write("setgroups", "deny")?;
    for (name, id) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        // Root may map everyone, so that files show their real owners.
        let has_all =
            geteuid().is_root() && everyone(name).and_then(|map| write(name, &map)).is_ok();
        if !has_all {
            write(name, &format!("{id} {id} 1"))?;
        }
    }
    Ok(())
}

/// Each id of this namespace, mapped to itself.
fn everyone(name: &str) -> io::Result<String> {
    let own = fs::read_to_string(format!("/proc/self/{name}"))?;
    let ranges = own.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let (first, count) = (fields.next()?, fields.nth(1)?);
        Some(format!("{first} {first} {count}\n"))
    });
    Ok(ranges.collect())
}
