//! The ConnectX driver's view of CQEs and EQEs, on a model of the card that lies in them.
//!
//! Whatever the card says, no call hangs, each request completes once and within its buffer, and the
//! card works when it is opened again. If all that it adds is entries about nothing, each of those is
//! counted and the driver carries on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::bench::{Bench, Card};
use super::rig::Rig;
use crate::Target;
use crate::input::Input;
use crate::mutate::mutate;
use crate::packet::u24;
use crate::support::ms;

pub(crate) const TARGET: Target = Target {
    name: "connectx",
    milestones: &[
        "sent",
        "received",
        "failed",
        "event",
        "stray",
        "strays counted",
        "driver gave up",
    ],
    run,
};

const PAGE_REQUEST: u8 = 0x0b;

/// Has the card lose, repeat or damage the next entry of a kind.
fn lie(card: &Card, input: &mut Input<'_>) {
    let (is_cqe, how, choices) = (input.one_in(2), input.below(8), input.bytes(15).to_vec());
    let forge = move |entry: [u8; 64]| {
        let areas = if is_cqe { [24..48, 52..64, 60..64] } else { [0..4, 32..40, 52..64] };
        let mut damaged = entry;
        mutate(&mut damaged, &areas, &[], &mut Input::new(&choices));
        match how {
            0..4 => vec![damaged],
            // With two requests for pages open, the model would undo each answer for ever.
            4..7 if !is_cqe && entry[1] == PAGE_REQUEST => vec![damaged],
            4 => vec![entry, damaged],
            5 => vec![damaged, entry],
            6 => vec![entry; [2, 2, 3, 300][choices.len() % 4]],
            _ => vec![],
        }
    };
    if is_cqe { card.forge_next_cqe(forge) } else { card.forge_next_eqe(forge) }
}

/// Has the card put an entry about nothing before its next of a kind, and counts it in `added`.
fn add_stray(rig: &Rig<'_>, added: &Arc<AtomicU64>, input: &mut Input<'_>) {
    let (is_cqe, qpn, added) =
        (input.one_in(2), rig.driver.qpn(rig.queues.0).unwrap(), added.clone());
    let forge = move |entry: [u8; 64]| {
        // A stray on one of the driver's own queues fails the device.
        if is_cqe && u24(&entry[57..]) != qpn.get() {
            return vec![entry];
        }
        added.fetch_add(1, Relaxed);
        let mut stray = entry;
        // That is the top of the QP's number, or the type of the event.
        stray[if is_cqe { 57 } else { 1 }] ^= 0x80;
        vec![stray, entry]
    };
    if is_cqe { rig.card.forge_next_cqe(forge) } else { rig.card.forge_next_eqe(forge) }
}

fn run(input: &mut Input<'_>) {
    let bench = Bench::new();
    let (card, mut peer) = (&bench.card, bench.peer());
    let (is_gentle, added) = (input.one_in(4), Arc::new(AtomicU64::new(0)));
    let mut rig = Rig::open(&bench, &mut peer, input.one_in(3)).unwrap();
    rig.assert_works();
    while !input.is_empty() {
        match (input.one_in(6), is_gentle) {
            (true, true) => add_stray(&rig, &added, input),
            (true, false) if input.one_in(8) => card.fail_next_wqe(input.pick(&[1, 2, 4, 0x13])),
            (true, false) => lie(card, input),
            (false, _) => rig.act(input),
        }
    }

    rig.run_for(ms(10));
    rig.reap(input);
    let (strays, failure) =
        (rig.driver.view().counters().stray_reports, rig.driver.view().failure());
    input.reach_if(strays > 0, "stray");
    input.reach_if(failure.is_some(), "driver gave up");
    if is_gentle {
        assert_eq!((strays, failure, card.violations()), (added.load(Relaxed), None, vec![]));
        input.reach_if(strays > 0, "strays counted");
    }
    rig.close(input).unwrap();
    card.cancel_faults();
    card.reset();
    Rig::open(&bench, &mut peer, false).unwrap().assert_works();
}
