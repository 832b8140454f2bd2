//! One call of a tool: its approval, and then its work.

use std::sync::Arc;

use serde_json::Value;

use super::{JsonObject, Tool};
use crate::threads::interrupt::{self, Interrupt};
use crate::{Error, ErrorCode, Session, ToolResult};

/// An approved call that has not started.
pub type Work = Box<dyn FnOnce(&Context) -> Result<ToolResult, Error> + Send>;

pub struct Context {
    pub session: Session,
    /// Raised when the caller no longer waits.
    pub interrupt: Arc<Interrupt>,
}

impl Context {
    fn new(session: &Session, interrupt: &Arc<Interrupt>) -> Self {
        Self { session: session.clone(), interrupt: interrupt.clone() }
    }

    /// Gets approval for one of the library's calls. The work runs it, and has `reply` word its output.
    pub fn approved<T: crate::Tool>(
        &self,
        tool: T,
        reply: impl FnOnce(&Session, T::Output) -> ToolResult + Send + 'static,
    ) -> Result<Work, Error> {
        let approved = self.session.approve_until(tool, &self.interrupt)?;
        Ok(Box::new(move |Context { session, interrupt }| {
            Ok(reply(session, session.run_until(approved, interrupt)?))
        }))
    }

    fn plan(&self, name: &str, arguments: Value) -> Result<Work, Error> {
        (Tool::named(name)?.plan)(object(arguments)?, self)
    }

    /// The model can act on any failure but the session's end.
    fn call(&self, name: &str, arguments: Value) -> Result<ToolResult, Error> {
        match self.plan(name, arguments).and_then(|work| work(self)) {
            Err(error) if error.code != ErrorCode::Closed => Ok((&error).into()),
            outcome => outcome,
        }
    }
}

/// Work that needs no approval.
pub fn unasked(
    work: impl FnOnce(&Context) -> Result<ToolResult, Error> + Send + 'static,
) -> Result<Work, Error> {
    Ok(Box::new(work))
}

/// Some models' APIs give the arguments as JSON text, which may be empty or cut short.
fn object(arguments: Value) -> Result<JsonObject, Error> {
    let parsed = match arguments {
        Value::Null => Ok(JsonObject::new()),
        Value::String(text) if text.trim().is_empty() => Ok(JsonObject::new()),
        Value::String(text) => serde_json::from_str(&text),
        other => serde_json::from_value(other),
    };
    parsed.map_err(|cause| Error::invalid(format!("the arguments are not a JSON object: {cause}")))
}

impl Session {
    /// Approves and runs a model's call of one of the [`tools`](Self::tools). `arguments` is an
    /// object, or a string that holds one as JSON.
    ///
    /// A refusal, an unknown tool and bad arguments are results too, so that the model reads them.
    /// This fails only if the session is closed.
    pub fn call_tool(&self, name: &str, arguments: impl Into<Value>) -> Result<ToolResult, Error> {
        Context::new(self, &Arc::default()).call(name, arguments.into())
    }

    /// [`call_tool`](Self::call_tool) on a thread of its own, for any async runtime. Dropping the
    /// future withdraws the request, or ends the command.
    pub fn call_tool_async(
        &self,
        name: String,
        arguments: Value,
    ) -> impl Future<Output = Result<ToolResult, Error>> + Send + use<> {
        let session = self.clone();
        interrupt::on_thread(move |it| Context::new(&session, it).call(&name, arguments))
    }
}

/// A model's call in two steps, for a front end that may leave between them.
pub struct ApprovedToolCall(Session, Work);

impl ApprovedToolCall {
    /// Gets the call approved, and changes nothing. Dropping the future withdraws the request.
    pub async fn new(session: Session, name: String, arguments: Value) -> Result<Self, Error> {
        interrupt::on_thread(move |interrupt| {
            let work = Context::new(&session, interrupt).plan(&name, arguments)?;
            Ok(Self(session, work))
        })
        .await
    }

    /// Dropping the future ends its command.
    pub async fn run(self) -> Result<ToolResult, Error> {
        let Self(session, work) = self;
        interrupt::on_thread(move |interrupt| work(&Context::new(&session, interrupt))).await
    }
}
