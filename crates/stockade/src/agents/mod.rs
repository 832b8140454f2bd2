//! What a coding agent needs to run whole in a sandbox, as the user has set it up.
//!
//! [`add_rules`] gives it folders of its own, and shows what its set-up names elsewhere.
//! [`WrappedAgent::start`] then fills those folders from the user's. Nothing goes the other way.

mod briefing;
pub mod codex;
mod conversations;
mod copies;
mod credentials;
mod folders;
mod hooks;
mod local_settings;
mod logins;
mod notes;
mod references;
mod seed;
mod settings;
mod setup;
mod sources;
pub mod tokens;

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use stockade_jail::Judge;
use stockade_policy::files::{Effect, Rule};
use stockade_policy::{AgentPreset, Denial, Host, Mode, Policy, within};

use self::briefing::Briefing;
pub use self::briefing::ToolCall;
use self::conversations::Backlog;
use self::folders::KeptFolder;
use self::hooks::HookChannel;
use self::local_settings::LocalSettings;
use self::seed::Seeder;
use self::setup::Setup;
use self::sources::Sources;
use crate::{Command, Error};

/// A tool call's description is cut to this many characters.
const MAX_DESCRIPTION: usize = 2000;

pub fn add_rules(
    agent: &'static AgentPreset,
    host: &dyn Host,
    policy: &mut Policy,
) -> Result<(), Error> {
    let Setup { folders, shown, .. } = Setup::find(agent, &Sources::new(host, policy)?);
    for setup in &folders {
        let lists = setup.folder.preset.instructions.iter().chain(setup.folder.preset.copied);
        let listed = lists.map(|name| setup.folder.users.join(name));
        let settings = setup.settings.iter().map(|file| file.path.clone());
        for path in listed.chain(settings).chain(setup.files.values().cloned()) {
            protect(&path, host, policy);
        }
        setup.folder.show(agent, host, policy);
    }
    hooks::show(policy);
    for (path, scrubbed) in shown {
        protect(&path, host, policy);
        match scrubbed {
            Some(text) => policy.files.generate(
                host.locate(&path),
                text,
                "the agent's set-up, without credentials",
            ),
            None => policy.add_readable(host, &path, "the agent's set-up"),
        }
    }
    Ok(())
}

/// A dotfile manager's link can lead into the workspace, to a file that an unconfined run obeys.
fn protect(path: &Path, host: &dyn Host, policy: &mut Policy) {
    let (found, files) = (host.locate(path), &mut policy.files);
    if found.kind.is_some()
        && policy.mode != Mode::FullAccess
        && found.real != policy.places.workspace
        && files.effect_at(&found.real) == Some(&Effect::Write)
        && !files.is_granted(&found.real, true)
    {
        files.pin_parents(&found.real);
        files.insert(
            &found.real,
            Rule::built_in(Effect::Protected, found.kind, "your agent's own set-up"),
        );
    }
}

/// The sandbox can be built only once the agent's folders exist.
pub fn create_folders(agent: &AgentPreset, host: &dyn Host, policy: &Policy) -> Result<(), Error> {
    let folders = KeptFolder::all(agent, host, policy).into_iter().map(|folder| folder.kept);
    folders.chain([hooks::kept(policy)]).try_for_each(|kept| {
        stockade_fs::state::private_folders(&kept).map_err(failure(agent, &kept))
    })
}

fn failure(agent: &AgentPreset, kept: &Path) -> impl FnOnce(std::io::Error) -> Error + use<> {
    let doing = format!("prepare the folder of {} at {kept:?}", agent.name);
    move |error| Error::io(&doing)(error)
}

/// What an agent has for the length of one run.
pub struct WrappedAgent {
    /// `None` where no FIFO can be made.
    channel: Option<HookChannel>,
    briefing: Briefing,
    _backlogs: Vec<Backlog>,
}

impl WrappedAgent {
    /// Fills its folders, and tells the user what was left out. The sandbox must have been built,
    /// since the back end decides where the command finds those folders.
    pub fn start(
        agent: &'static AgentPreset,
        (host, policy): (&dyn Host, &mut Policy),
        command: &Command,
        run: &str,
    ) -> Result<Self, Error> {
        KeptFolder::all(agent, host, policy)
            .iter()
            .for_each(|it| it.resolve_variable(host, policy));
        let sources = Sources::new(host, policy)?;
        let Setup { folders, mut notes, .. } = Setup::find(agent, &sources);
        let mut backlogs = Vec::new();
        for setup in folders {
            let failure = failure(agent, &setup.folder.kept);
            let seeded = Seeder { agent, sources: &sources, notes: &mut notes }.update(&setup);
            let backlog = seeded.and_then(|()| {
                conversations::update(setup.folder, &sources, &command.text(), &mut notes)
            });
            backlogs.extend(backlog.map_err(failure)?);
        }
        let channel = HookChannel::open(policy, run)
            .inspect_err(|error| notes.left_out("word of what is refused", &error.to_string()))
            .ok();
        let briefing = Briefing::new(agent.agent, policy, &notes);
        match command.captures {
            true => policy.warnings.extend(notes.lines),
            false => {
                notes.brief().iter().for_each(|line| drop(writeln!(std::io::stderr(), "{line}")))
            }
        }
        Ok(Self { channel, briefing, _backlogs: backlogs })
    }

    /// Answers the hooks that are waiting. `denials` gives the run's so far, and the call's own.
    pub fn answer_hooks(&mut self, mut denials: impl FnMut(&ToolCall) -> Vec<Denial>) {
        if let Some(channel) = &mut self.channel {
            channel.serve(|input| self.briefing.answer(input, &mut denials));
        }
    }

    /// It is ready when a hook is waiting.
    pub fn hooks_fd(&self) -> Option<BorrowedFd<'_>> {
        self.channel.as_ref().map(AsFd::as_fd)
    }
}

/// The guard's judge, but for what the agent saves to its local settings from `cwd`.
pub fn judge(
    agent: &AgentPreset,
    (host, policy): (&dyn Host, &Policy),
    cwd: &Path,
    guard: Arc<dyn Judge>,
) -> Arc<dyn Judge> {
    let Some(name) = agent.local_settings else { return guard };
    let folders = cwd.ancestors().filter(|folder| within(folder, &policy.places.workspace));
    let files: Vec<PathBuf> =
        folders.map(|it| it.join(name)).filter(|it| !policy.files.is_granted(it, true)).collect();
    Arc::new(LocalSettings {
        guard,
        folder: KeptFolder::all(agent, host, policy).swap_remove(0),
        files,
    })
}

/// `argv` with the preset's arguments, if it starts the agent itself.
pub fn arguments(agent: &AgentPreset, argv: &[OsString]) -> Option<Vec<OsString>> {
    let (program, rest) = argv.split_first()?;
    let added = agent.arguments.iter().map(OsString::from);
    (Path::new(program).file_name()? == agent.name)
        .then(|| [program.clone()].into_iter().chain(added).chain(rest.iter().cloned()).collect())
}

/// Names the tool call that a confined agent's hook has told of. What it writes is left out.
pub fn describe_call(input: &[u8]) -> Option<String> {
    let call: Value = serde_json::from_slice(input).ok()?;
    let (tool, arguments) = (call["tool_name"].as_str()?, call["tool_input"].as_object()?);
    let subject = ["command", "file_path", "filePath", "notebook_path"]
        .iter()
        .find_map(|it| arguments.get(*it)?.as_str());
    let text = subject.map_or(tool.into(), |subject| format!("{tool}: {subject}"));
    Some(text.chars().take(MAX_DESCRIPTION).collect())
}
