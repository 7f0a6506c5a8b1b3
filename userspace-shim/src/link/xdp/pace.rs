//! When to ask the kernel about what the rings do not show: the carrier, and the packet socket.

use std::mem;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_micros(200);

pub(super) struct Pace {
    /// `None` after a sleep, which either of them may have ended.
    last_look: Option<Instant>,
    /// When the packet socket last gave a frame. Another may well follow.
    last_frame: Option<Instant>,
    has_heard: bool,
    has_looked: bool,
}

impl Pace {
    pub(super) const fn new() -> Self {
        Self { last_look: None, last_frame: None, has_heard: false, has_looked: false }
    }

    /// Whether the burst that starts now is to look.
    #[inline]
    pub(super) fn start_burst(&mut self, now: Instant) -> bool {
        if mem::take(&mut self.has_heard) {
            self.last_frame = Some(now);
        }
        let is_recent = |time: Option<Instant>| time.is_some_and(|time| now - time < INTERVAL);
        self.has_looked = !is_recent(self.last_look) || is_recent(self.last_frame);
        if self.has_looked {
            self.last_look = Some(now);
        }
        self.has_looked
    }

    /// The packet socket gave a frame.
    pub(super) const fn hear(&mut self) {
        self.has_heard = true;
    }

    /// Makes the next burst look. Says whether the last one did.
    pub(super) const fn sleep(&mut self) -> bool {
        self.last_look = None;
        self.has_looked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_looks_on_time_after_a_sleep_and_while_frames_come() {
        let (mut pace, start) = (Pace::new(), Instant::now());
        let looks = |pace: &mut Pace, times: [u64; 3]| {
            times.map(|micros| pace.start_burst(start + Duration::from_micros(micros)))
        };
        assert_eq!(looks(&mut pace, [0, 200, 399]), [true, true, false]);
        assert!(!pace.sleep());
        assert_eq!(looks(&mut pace, [399, 400, 401]), [true, false, false]);
        pace.hear();
        assert_eq!(looks(&mut pace, [402, 601, 602]), [true, true, false]);
    }
}
