//! Answers "could I read or write this?", so that a program which asks first isn't misled.

use rustix::fs::{self, Access, OFlags};
use rustix::io::Result;

use super::{Basic, BasicView};
use crate::Purpose;
use crate::linux::broker::{Answer, Caller, Calls, Named, Reach};

pub const CALLS: &Calls<BasicView> = &[
    (libc::SYS_faccessat, |b, c| b.ask(c, Named::of(c, c.int(0), 1)?, c.int(2), 0)),
    (libc::SYS_faccessat2, |b, c| b.ask(c, Named::of(c, c.int(0), 1)?, c.int(2), c.int(3))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, |b, c| b.ask(c, Named::of(c, libc::AT_FDCWD, 0)?, c.int(1), 0)),
];

impl Basic {
    fn ask(&self, caller: &Caller, named: Named, mode: i32, flags: i32) -> Result<Answer> {
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        let object = self.object_or_itself(caller, named, flags, follows)?;
        let (wanted, reach) = (Access::from_bits_retain(mode as u32), self.reach_to_read(&object)?);
        let writes = wanted.contains(Access::WRITE_OK);
        let is_allowed = match reach {
            Reach::Write | Reach::Use | Reach::Cache | Reach::Copy => true,
            Reach::Read | Reach::StandIn(_) | Reach::Redacted(_) if !writes => true,
            _ if self.is_shared_folder(&object.path) => true,
            _ if !writes && self.has_listing(&object, &reach) => true,
            _ => self.is_stdio(&object, if writes { OFlags::WRONLY } else { OFlags::RDONLY }),
        };
        match (is_allowed, writes) {
            (true, _) => fs::access(object.handle(), wanted).map(|()| Answer::Done),
            (_, true) => Err(self.refuse(&object.path, &reach, Purpose::Write)),
            _ => Err(self.refuse(&object.path, &reach, Purpose::Read)),
        }
    }
}
