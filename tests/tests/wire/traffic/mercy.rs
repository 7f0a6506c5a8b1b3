//! Chance alone can lose one packet eight times running, and a QP then rightly fails. So the faults
//! pause while a QP is short of retries, and every failure that is left is a bug.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bareverbs::Instant;
use bareverbs_shim::sim::{Fabric, Faults};

use crate::packet::{ATOMIC_ACKNOWLEDGE, BTH, IP, RESPONSE_FIRST, is_roce, number, u24};
use crate::support::ms;

/// Of a QP's seven retries, how many meet the faults.
const RISKED: u32 = 5;

/// What the wire shows of one requester.
#[derive(Default)]
struct Requester {
    last_psn: Option<u32>,
    went_back_to: u32,
    times: u32,
}

impl Requester {
    /// Says whether it is short of retries.
    fn sends(&mut self, psn: u32) -> bool {
        let last = self.last_psn.replace(psn);
        if last.is_none_or(|last| last.wrapping_sub(psn) & 0x80_0000 != 0) {
            return false;
        }
        self.times = if psn == self.went_back_to { self.times + 1 } else { 1 };
        self.went_back_to = psn;
        self.times >= RISKED
    }
}

pub(super) struct Mercy {
    faults: Faults,
    is_needed: Arc<AtomicBool>,
    until: Option<Instant>,
}

impl Mercy {
    /// Turns `faults` on.
    pub(super) fn new(fabric: &Fabric, faults: Faults) -> Self {
        let is_needed = Arc::new(AtomicBool::new(false));
        let (alarm, mut requesters) = (is_needed.clone(), HashMap::<_, Requester>::new());
        fabric.set_faults(faults);
        fabric.set_filter(move |frame| {
            if is_roce(frame) && !(RESPONSE_FIRST..=ATOMIC_ACKNOWLEDGE).contains(&frame[BTH]) {
                let target = (number(&frame[IP + 16..][..4]), u24(&frame[BTH + 5..]));
                let is_short = requesters.entry(target).or_default().sends(u24(&frame[BTH + 9..]));
                alarm.fetch_or(is_short, Relaxed);
            }
            true
        });
        Self { faults, is_needed, until: None }
    }

    pub(super) fn step(&mut self, fabric: &Fabric) {
        if self.is_needed.swap(false, Relaxed) {
            fabric.set_faults(Faults::new().with_latency(ms(1)));
            // An ACK timeout and a round trip.
            self.until = Some(fabric.now().after(ms(80)));
        } else if self.until.take_if(|until| *until < fabric.now()).is_some() {
            fabric.set_faults(self.faults);
        }
    }
}
