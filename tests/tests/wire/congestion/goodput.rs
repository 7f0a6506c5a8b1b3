//! One stream through random loss. With `--nocapture` this prints the manual's figures.

use bareverbs::AckTimeout;
use bareverbs_shim::sim::{Bottleneck, Faults};

use super::star::{KIB, Plan, Verb, goodput};
use crate::support::CONFIG;

const MESSAGES: usize = 256;

/// In Mb/s, of a port's 1000.
fn measure(verb: Verb, window: u32, loss: f64) -> f64 {
    let plan = Plan {
        config: CONFIG.with_window(window),
        link_mtu: 1500,
        timeout: AckTimeout::DEFAULT,
        spokes: 1,
        verb,
        port: Bottleneck::new(1_000_000_000, 1024 * KIB),
    };
    let mut star = plan.build();
    star.fabric.set_faults(Faults::new().with_loss(loss));
    // A QP may wait for a whole ACK timeout at its first loss, which would swamp so short a run.
    star.run(&[MESSAGES / 8]);
    let timeouts = star.total(|counters| counters.timeouts);
    let (_, time) = star.run(&[MESSAGES]);
    assert_eq!(star.total(|counters| counters.timeouts), timeouts);
    goodput(MESSAGES, time) / 1e6
}

#[test]
fn a_loss_costs_about_one_window() {
    let mut shortfalls = Vec::new();
    for (verb, window) in [(Verb::Write, 64), (Verb::Read, 64), (Verb::Write, 8), (Verb::Read, 8)] {
        for loss in [0.0, 0.001, 0.01, 0.05] {
            let goodput = measure(verb, window, loss);
            println!("{verb:?}, window {window}, {}% loss: {goodput:.0} Mb/s", loss * 100.0);
            // A full packet has 1024 bytes of payload in 1106, and each that is lost wastes a window.
            let ideal = 1000.0 * 1024.0 / 1106.0 / (1.0 + loss * f64::from(window));
            shortfalls.extend((goodput < 0.8 * ideal).then_some((verb, window, loss)));
        }
    }
    assert_eq!(shortfalls, []);
}
