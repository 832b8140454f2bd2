//! The Seatbelt profile, judged by an evaluator of its rules. None of this needs a Mac.

mod agreement;
mod evaluator;
mod mac;
mod promises;
mod vocabulary;
