//! Running both ends until something holds.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use bareverbs::{
    Capabilities, Completion, EventKind, Instant, Qp, QpAttr, QpState, Request, Source, Status,
};

use super::{End, Outcome, needs};
use crate::conformance::LinuxBug;

/// How long anything may take. Only a failure waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

/// How long to watch for something that must not happen.
const LINGER: Duration = Duration::from_millis(50);

/// Polls both ends until `check` gives something.
///
/// # Panics
///
/// If that takes 20 seconds. The message names `what` was awaited.
#[track_caller]
pub fn until<T>(
    a: &mut End,
    b: &mut End,
    what: &str,
    check: impl FnMut(&mut End, &mut End) -> Option<T>,
) -> T {
    match within(PATIENCE, a, b, check) {
        Some(found) => found,
        None => panic!("waited {PATIENCE:?} for {what}"),
    }
}

/// Polls both ends for a moment, before a check that nothing has happened. On a slow machine such
/// a check may miss a fault, but never reports a false one.
pub(crate) fn linger(a: &mut End, b: &mut End) {
    within(LINGER, a, b, |_, _| None::<()>);
}

/// Polls both ends until other threads have made `is_done` true. They run in real time, whatever the
/// back end's clock does.
#[track_caller]
pub(crate) fn in_real_time(a: &mut End, b: &mut End, is_done: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while within(Duration::from_micros(100), a, b, |_, _| is_done().then_some(())).is_none() {
        assert!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} for threads");
        std::thread::yield_now();
    }
}

fn within<T>(
    span: Duration,
    a: &mut End,
    b: &mut End,
    mut check: impl FnMut(&mut End, &mut End) -> Option<T>,
) -> Option<T> {
    let end = a.clock.now().after(span);
    loop {
        let now = a.clock.now();
        a.device.poll(now);
        b.device.poll(now);
        let found = check(a, b);
        if found.is_some() || now >= end {
            return found;
        }
        let deadline = Instant::earliest(a.device.deadline(), b.device.deadline());
        a.clock.sleep_until(deadline.map_or(end, |deadline| deadline.min(end)));
    }
}

/// A completion that a case may drop, once it has seen the status.
#[derive(Debug)]
pub(crate) struct Finished(Completion);

impl Finished {
    /// The active bytes of its buffers, joined.
    pub(crate) fn bytes(mut self) -> Vec<u8> {
        std::iter::from_fn(|| self.take_buffer()).flat_map(|buffer| buffer.to_vec()).collect()
    }
}

impl Deref for Finished {
    type Target = Completion;

    fn deref(&self) -> &Completion {
        &self.0
    }
}

impl DerefMut for Finished {
    fn deref_mut(&mut self) -> &mut Completion {
        &mut self.0
    }
}

impl End {
    /// Waits for the next completion on the end's own CQ.
    #[track_caller]
    pub(crate) fn next(&mut self, peer: &mut Self) -> Finished {
        let poll = |end: &mut Self, _: &mut Self| end.device.poll_cq(end.cq).transpose();
        Finished(until(self, peer, "a completion", poll).unwrap())
    }

    /// Waits for the next completion, which must have `status`.
    #[track_caller]
    pub(crate) fn ends_with(&mut self, peer: &mut Self, status: Status) -> Finished {
        let completion = self.next(peer);
        assert_eq!(completion.status(), status, "{completion:?}");
        assert!(!completion.is_withheld());
        completion
    }

    /// Waits for the next completion, which must be a success.
    #[track_caller]
    pub(crate) fn done(&mut self, peer: &mut Self) -> Finished {
        self.ends_with(peer, Status::Success)
    }

    /// Posts a request, and waits for it to succeed.
    #[track_caller]
    pub(crate) fn perform(&mut self, peer: &mut Self, request: Request<impl Source>) -> Finished {
        self.post(request);
        self.done(peer)
    }

    /// Waits for a receive into one buffer to succeed, and gives the message.
    #[track_caller]
    pub(crate) fn message(&mut self, peer: &mut Self) -> Vec<u8> {
        let mut received = self.done(peer);
        received.take_buffer().unwrap()[..received.byte_len()].to_vec()
    }

    /// Checks that a message gets from here to `peer`.
    #[track_caller]
    pub(crate) fn reaches(&mut self, peer: &mut Self) {
        let bytes = super::pattern(1500);
        let message = self.buffer(&bytes);
        peer.await_message(bytes.len());
        self.perform(peer, Request::send(message));
        super::assert_bytes(&peer.message(self), &bytes);
    }

    /// Checks that the end's own CQ is empty, and stays so for a moment.
    #[track_caller]
    pub(crate) fn stays_quiet(&mut self, peer: &mut Self) {
        linger(self, peer);
        let completion = self.device.poll_cq(self.cq).unwrap();
        assert!(completion.is_none(), "did not expect {completion:?}");
    }

    /// Waits for the end's own QP to be in the error state.
    #[track_caller]
    pub(crate) fn breaks(&mut self, peer: &mut Self) {
        until(self, peer, "the QP to fail", |end, _| (end.state() == QpState::Error).then_some(()));
    }

    /// Waits for the end's own QP to fail, with the event that `kind` makes.
    #[track_caller]
    pub(crate) fn breaks_with(&mut self, peer: &mut Self, kind: fn(Qp) -> EventKind) {
        self.breaks(peer);
        self.raises(peer, kind, LinuxBug::SilentResponder);
    }

    /// Waits for the event that `kind` makes of the end's own QP. With `bug`, none comes.
    #[track_caller]
    pub(crate) fn raises(&mut self, peer: &mut Self, kind: fn(Qp) -> EventKind, bug: LinuxBug) {
        let mut event = within(LINGER, self, peer, |end, _| end.take_event());
        if !self.shows(bug, event.is_none()) {
            event = event.or_else(|| within(PATIENCE, self, peer, |end, _| end.take_event()));
            assert_eq!(event, Some(kind(self.qp)));
        }
    }

    /// Has the end's own QP hold what is posted from now on.
    #[track_caller]
    pub(crate) fn hold_sends(&mut self, peer: &mut Self) -> Outcome {
        needs(self, Capabilities::DRAIN)?;
        self.modify(QpAttr::to(QpState::Sqd).with_notify_drained(true));
        assert_eq!(self.event(peer), EventKind::SendQueueDrained(self.qp));
        Ok(())
    }

    /// Waits for the next event that is not about a port.
    #[track_caller]
    pub(crate) fn event(&mut self, peer: &mut Self) -> EventKind {
        until(self, peer, "an event", |end, _| end.take_event())
    }

    /// Takes and acknowledges the next event that is not about a port.
    pub(crate) fn take_event(&mut self) -> Option<EventKind> {
        use EventKind::{GidChange, PortActive};
        loop {
            let event = self.device.next_event()?;
            let kind = event.kind();
            self.device.ack_event(event);
            if !matches!(kind, PortActive(_) | GidChange(_)) {
                return Some(kind);
            }
        }
    }
}
