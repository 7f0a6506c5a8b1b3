//! Eight senders into one slow port. With `--nocapture` these print the manual's figures.

use bareverbs::AckTimeout;
use bareverbs_shim::sim::Bottleneck;

use super::star::{KIB, Plan, Verb, goodput};
use crate::support::{CONFIG, JUMBO, ms};

const SENDERS: usize = 8;
const MEGABIT: u64 = 1_000_000;

/// A queue of a quarter of the senders' windows, which starts to mark at an eighth of its size.
fn plan(verb: Verb, speed: u64, link_mtu: usize) -> Plan {
    let queue = if link_mtu == JUMBO { 512 * KIB } else { 128 * KIB };
    Plan {
        config: CONFIG,
        link_mtu,
        timeout: AckTimeout::new(14),
        spokes: SENDERS as u64,
        verb,
        port: Bottleneck::new(speed, queue).with_marking(queue / 8, queue / 2),
    }
}

struct Outcome {
    /// The largest share over the smallest, when the first sender finishes.
    spread: f64,
    goodput: f64,
    drops: u64,
}

fn incast(plan: &Plan, messages: usize) -> Outcome {
    let mut star = plan.build();
    let (shares, time) = star.run(&[messages; SENDERS]);
    let spread = messages as f64 / shares.into_iter().min().unwrap() as f64;
    let drops = star.fabric.stats().overflowed;
    Outcome { spread, goodput: goodput(SENDERS * messages, time), drops }
}

fn compare(verb: Verb, speed: u64, link_mtu: usize, messages: usize) {
    let plan = plan(verb, speed, link_mtu);
    let on = incast(&plan, messages);
    let off = incast(&Plan { config: CONFIG.with_congestion_control(false), ..plan }, messages);
    for (control, Outcome { spread, goodput, drops }) in [("on", &on), ("off", &off)] {
        let (speed, goodput) = (speed / MEGABIT, goodput / MEGABIT as f64);
        println!(
            "{verb:?}, {speed} Mb/s, link MTU {link_mtu}, control {control}: \
             {goodput:.0} Mb/s, shares within {spread:.2}x, {drops} drops"
        );
    }
    assert!(on.spread <= 2.0);
    assert!(on.goodput > 0.75 * speed as f64);
    assert!(on.drops * 10 < off.drops);
}

#[test]
fn eight_writers_share_a_port() {
    compare(Verb::Write, 100 * MEGABIT, 1500, 32);
}

#[test]
fn eight_responders_to_reads_share_a_port() {
    compare(Verb::Read, 1000 * MEGABIT, 1500, 192);
}

#[test]
#[ignore = "slow: it is for the manual's table"]
fn they_do_so_at_other_speeds_too() {
    compare(Verb::Write, 1000 * MEGABIT, 1500, 192);
    compare(Verb::Write, 10_000 * MEGABIT, JUMBO, 1024);
}

#[test]
fn a_sender_gets_its_full_rate_back_once_the_congestion_is_over() {
    for verb in [Verb::Write, Verb::Read] {
        let plan = plan(verb, 100 * MEGABIT, 1500);
        let mut star = plan.build();
        let fast = Bottleneck::new(1000 * MEGABIT, 128 * KIB);
        star.set_ports(fast);
        let (_, at_first) = star.run(&[8]);

        star.set_ports(plan.port);
        star.run(&[8; SENDERS]);
        assert!(star.spokes[0].counters().cnps_received > 0);
        assert_eq!(star.total(|it| it.cnps_received), star.hub.counters().cnps_sent);

        star.set_ports(fast);
        let (_, slowed) = star.run(&[1]);
        let (_, recovery) = star.run(&[128]);
        assert!(recovery < ms(400), "{recovery:?}");
        let (_, at_last) = star.run(&[8]);
        assert!(slowed * 8 > at_first * 4, "{slowed:?} for an eighth of {at_first:?}");
        assert!(at_last < at_first.mul_f64(1.01), "{at_last:?} after {at_first:?}");
    }
}
