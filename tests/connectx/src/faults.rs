//! What a test has ordered to go wrong.

use std::collections::VecDeque;
use std::time::Duration;

/// What happens to a command in place of its prompt success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommandFault {
    /// It runs this much later.
    Delay(Duration),
    /// It has no effect, and ends with this [status](crate::ifc::status).
    Fail(u8),
    /// It does not run before [`Model::resume_commands`](crate::Model::resume_commands).
    Stall,
}

/// Gives the entries that the card writes in place of one.
pub(crate) type Forgery = Box<dyn FnOnce([u8; 64]) -> Vec<[u8; 64]> + Send>;

/// Changes the reply to a command with an opcode.
pub(crate) type ReplyForgery = Box<dyn FnMut(u16, &mut [u8]) + Send>;

#[derive(Default)]
pub(crate) struct Faults {
    /// Each is for one command: the next with its opcode, after skipping as many as it says.
    pub(crate) commands: Vec<(Option<u16>, usize, CommandFault)>,
    pub(crate) replies: Option<ReplyForgery>,
    /// The syndrome for the next WQE of any QP.
    pub(crate) wqe: Option<u8>,
    /// Each is for one entry, in order.
    pub(crate) cqes: VecDeque<Forgery>,
    pub(crate) eqes: VecDeque<Forgery>,
    pub(crate) is_fatal: bool,
    pub(crate) frozen_counter: Option<u32>,
    pub(crate) is_gone: bool,
    pub(crate) stays_initializing: bool,
}

impl Faults {
    pub(crate) fn take_for(&mut self, opcode: u16) -> Option<CommandFault> {
        let mut taken = None;
        self.commands.retain_mut(|(wanted, skip, fault)| {
            if wanted.is_some_and(|wanted| wanted != opcode) {
                return true;
            } else if *skip == 0 && taken.is_none() {
                taken = Some(*fault);
                return false;
            }
            *skip = skip.saturating_sub(1);
            true
        });
        taken
    }
}
