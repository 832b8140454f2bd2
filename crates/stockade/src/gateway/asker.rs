//! Brings the proxy's questions to the run's asker.

use std::sync::Arc;

use stockade_policy::{Denial, Operation};

use crate::ask::{Asker, Reply};

pub struct ConnectionAsker(pub Arc<dyn Asker>);

impl stockade_egress::Asker for ConnectionAsker {
    fn is_asking(&self) -> bool {
        self.0.is_asking(Operation::Connect)
    }

    fn ask(&self, denial: &Denial, is_waiting: &dyn Fn() -> bool) -> stockade_egress::Reply {
        match self.0.ask(denial, is_waiting) {
            Reply::No | Reply::Remembered => stockade_egress::Reply::AsTheRulesSay,
            Reply::Once => stockade_egress::Reply::Once,
            Reply::ForRun => stockade_egress::Reply::ForRun,
        }
    }
}
