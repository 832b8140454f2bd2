//! Widens a session's sandbox, with a person's approval.

use std::path::Path;

use stockade_policy::{Host, Located, Settings, Source};

use super::{Reviewable, Tool};
use crate::host::RealHost;
use crate::session::approval::Permit;
use crate::session::approval::{Field, Need, ToolCall};
use crate::session::state::SessionState;
use crate::timeline::Activity;
use crate::{Error, Sandbox, Session};

type Apply = fn(&mut Settings, String);

/// The flags that a denial can name, and whether each takes a path.
const FLAGS: &[(&str, bool, Apply)] = &[
    ("--allow-read", true, |settings, path| settings.read.push(path.into())),
    ("--allow-write", true, |settings, path| settings.write.push(path.into())),
    ("--allow-socket", true, |settings, path| settings.sockets.push(path.into())),
    ("--allow-device", true, |settings, path| settings.devices.push(path.into())),
    ("--allow-host", false, |settings, host| settings.network.hosts.push(host)),
    ("--add-host", false, |settings, pair| settings.network.addresses.push(pair)),
    ("--allow-port", false, |settings, port| settings.network.ports.extend(port.parse::<u16>())),
];

/// Access for the rest of a session. It needs approval under every policy.
#[derive(Clone, Debug)]
pub struct Grant(Vec<(&'static str, Apply, String)>);

impl Grant {
    /// Takes the arguments that a [`Denial`](crate::Denial) gives as its grant, such as
    /// `["--allow-read", "/srv/data"]`.
    pub fn new(arguments: &[impl AsRef<str>]) -> Result<Self, Error> {
        let (pairs @ [_, ..], []) = arguments.as_chunks() else {
            return Err(Error::invalid("a grant is a flag and its value, as a denial gives them"));
        };
        let parse = |[flag, value]: &[_; 2]| {
            let (flag, value): (&str, &str) = (AsRef::as_ref(flag), AsRef::as_ref(value));
            match FLAGS.iter().find(|(known, ..)| *known == flag) {
                Some((_, true, _)) if !Path::new(value).is_absolute() => {
                    Err(Error::invalid(format!("{flag} needs an absolute path, not {value:?}")))
                }
                Some(("--allow-port", ..)) if value.parse::<u16>().is_err() => {
                    Err(Error::invalid(format!("{value:?} is not a port")))
                }
                Some(&(flag, _, apply)) => Ok((flag, apply, value.to_owned())),
                None if flag == "--mode" => {
                    Err(Error::invalid("choose the mode for each call instead"))
                }
                None => {
                    let known: Vec<_> = FLAGS.iter().map(|(flag, ..)| *flag).collect();
                    Err(Error::invalid(format!("{flag:?} is not one of {}", known.join(", "))))
                }
            }
        };
        pairs.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(flag, _, value)| [*flag, value])
    }

    /// The approver must see where a path really leads.
    pub(crate) fn check(&self, workspace: &Path) -> Result<(), Error> {
        let is_inside = |path: &Path| path.starts_with(workspace);
        for path in self.0.iter().map(|(.., value)| Path::new(value)).filter(|it| it.is_absolute())
        {
            let Located { real, links, .. } = RealHost::without_variables().locate(path);
            if !is_inside(&real) && links.iter().any(|(link, _)| is_inside(link)) {
                return Err(Error::invalid(format!(
                    "{path:?} leads to {real:?}; name the real path"
                )));
            }
        }
        Ok(())
    }

    /// Only once a person has approved it.
    pub(in crate::session) fn apply(self, state: &SessionState) -> Result<(), Error> {
        let activity = Activity::of_grant(self.words().map(Into::into).collect());
        let widen = |mut sandbox: Sandbox| {
            let none = || Settings { source: Source::Approval, ..Settings::default() };
            let approved = sandbox.approved.get_or_insert_with(none);
            self.0.into_iter().for_each(|(_, apply, value)| apply(approved, value));
            sandbox
        };
        state.exclusive(|it| it.configure(widen(it.sandbox.clone()), it.any_host))?;
        state.note(activity);
        Ok(())
    }
}

impl Reviewable for Grant {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        Ok(ToolCall {
            name: "session.grant",
            fields: vec![("grant", Field::Words(self.words().map(str::as_bytes).collect()))],
            need: Need::Widens,
            mode: None,
            purpose: "grant access for the rest of the session",
        })
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        self.check(session.workspace())
    }
}

impl Tool for Grant {
    type Output = ();

    fn execute(self, session: &Session, _: Permit) -> Result<(), Error> {
        self.apply(&session.inner.state)
    }
}
