//! The messages that one QP has sent, against those that have arrived.

use std::fmt;

use anyhow::{Context, Result, ensure};
use bareverbs::Rkey;

/// What a receive tells of a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Letter<'a> {
    pub(crate) len: usize,
    pub(crate) immediate: Option<u32>,
    /// The window that it invalidates.
    pub(crate) closes: Option<Rkey>,
    /// A write has none.
    pub(crate) body: Option<&'a [u8]>,
}

impl Letter<'_> {
    /// Without a header of `len` bytes.
    pub(crate) fn after(self, len: usize) -> Self {
        Self {
            len: self.len.wrapping_sub(len),
            body: self.body.and_then(|it| it.get(len..)),
            ..self
        }
    }

    /// Whether it is `other`, but for one bit at most.
    pub(crate) fn resembles(&self, other: &Letter<'_>) -> bool {
        let bytes = self.body.into_iter().flatten().zip(other.body.into_iter().flatten());
        self.len == other.len && bytes.map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() <= 1
    }
}

impl fmt::Debug for Letter<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, len) = (if self.body.is_some() { "send" } else { "write" }, self.len);
        write!(out, "a {kind} of {len} (immediate {:?}, closes {:?})", self.immediate, self.closes)
    }
}

#[derive(Default)]
pub(crate) struct Mail {
    /// Each letter, and how often it has reached either end of the session.
    sent: Vec<(Letter<'static>, [u8; 2])>,
    /// How many have completed with success.
    pub(crate) acknowledged: usize,
    /// How many have reached the peer.
    pub(crate) arrived: usize,
}

impl Mail {
    pub(crate) fn post(&mut self, letter: Letter<'static>) {
        self.sent.push((letter, [0; 2]));
    }

    pub(crate) fn arrive_in_order(&self, letter: &Letter<'_>) -> Result<()> {
        let (due, _) =
            self.sent.get(self.arrived).with_context(|| format!("{letter:?} came twice"))?;
        ensure!(letter == due, "{letter:?} arrived without the bytes or the details of {due:?}");
        Ok(())
    }

    /// Notes that one which `is_it` has reached `side`, as each may `copies` times.
    pub(crate) fn arrive_in_any_order(
        &mut self,
        side: usize,
        copies: u8,
        is_it: impl Fn(&Letter<'_>) -> bool,
    ) -> Result<()> {
        let found = self.sent.iter_mut().rfind(|(sent, times)| times[side] < copies && is_it(sent));
        found.context("it was never sent, or has come too often")?.1[side] += 1;
        Ok(())
    }
}
