//! How a command is refused.

use crate::ifc::*;
use crate::violation::Rule;

pub(crate) struct Refusal {
    pub(crate) status: u8,
    /// `None` if the driver did nothing wrong.
    pub(crate) rule: Option<Rule>,
    pub(crate) why: String,
}

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

impl Refusal {
    pub(crate) fn new(status: u8, rule: Rule, why: impl Into<String>) -> Self {
        Self { status, rule: Some(rule), why: why.into() }
    }

    pub(crate) fn bad(what: &str) -> Self {
        Self::new(status::BAD_PARAM, Rule::Command, format!("bad {what}"))
    }

    pub(crate) fn unmapped() -> Self {
        Self::new(status::BAD_PARAM, Rule::Dma, "its memory is not mapped")
    }

    pub(crate) fn blameless(status: u8) -> Self {
        Self { status, rule: None, why: String::new() }
    }
}

/// Refuses the command for its field `what`, unless that `is_sound`.
pub(crate) fn check(is_sound: bool, what: &str) -> Outcome {
    if is_sound { Ok(()) } else { Err(Refusal::bad(what)) }
}

pub(crate) fn out_of_turn(why: impl Into<String>) -> Refusal {
    Refusal::new(status::BAD_SYS_STATE, Rule::Order, why)
}
