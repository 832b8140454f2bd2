//! One file for each subcommand. Each returns the exit status.

mod doctor;
mod run;

use stockade::Error;

use crate::arguments::Action;

pub fn carry_out(action: Action, json: bool) -> Result<u8, Error> {
    match action {
        Action::Run(arguments) => run::run(*arguments, json),
        Action::Doctor => Ok(doctor::doctor(json)),
    }
}
