//! The subcommands. Each returns the exit status.

pub mod agents;
mod allow;
mod audit;
mod doctor;
mod forks;
mod history;
mod inspect;
mod maintenance;
mod manual;
mod run;
mod sessions;

use stockade::Error;

#[cfg(target_os = "linux")]
pub use self::run::named::try_standby;
use crate::arguments::Action;

pub fn execute(action: Action, json: bool) -> Result<u8, Error> {
    match action {
        Action::Run(arguments) => run::run(*arguments, json),
        Action::Log(workspace) => history::log(&workspace.sandbox(), json),
        Action::Show(arguments) => history::show(arguments, json),
        Action::Diff(arguments) => history::diff(arguments, json),
        Action::Undo(arguments) => history::undo(arguments, json),
        Action::Checkpoint(arguments) => history::checkpoint(arguments, json),
        Action::Fork(action) => forks::fork(action, json),
        Action::Audit(arguments) => audit::audit(arguments, json),
        Action::Gc(arguments) => maintenance::gc(&arguments, json),
        Action::Serve(arguments) => sessions::serve(*arguments),
        Action::Mcp(arguments) => crate::mcp::serve(*arguments),
        Action::Ui(arguments) => crate::console::serve(arguments, json),
        Action::Sessions { all } => sessions::list(all, json),
        Action::Approve(arguments) => sessions::approve(arguments, json),
        Action::Permissions(arguments) => sessions::permissions(arguments, json),
        Action::Doctor { fix } => doctor::doctor(fix, json),
        Action::Policy(arguments) => inspect::policy(*arguments, json),
        Action::Explain(arguments) => inspect::explain(*arguments, json),
        Action::Allow(arguments) => allow::allow(arguments, json),
        Action::Trust(workspace) => allow::trust(&workspace.sandbox(), json),
        Action::Restore { paths, workspace } => {
            maintenance::restore(&workspace.sandbox(), &paths, json)
        }
        Action::Cache(arguments) => maintenance::cache(arguments, json),
        Action::Hook(arguments) => agents::hook(arguments, json),
        Action::Hold => stockade::hold_session().map(|()| 0),
        #[cfg(target_os = "linux")]
        Action::StandBy => stockade::front_end::stand_by::<run::Call>().map(|()| 0),
        Action::Completions { shell } => manual::completions(shell),
        Action::Man => manual::man(),
    }
}
