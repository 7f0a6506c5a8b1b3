//! Random sequences of verbs, valid and not, on two nodes, against a model of their objects.
//!
//! The model knows which handles are alive, what each depends on, and which tokens each outstanding
//! request holds. From that it says which creations and destructions must succeed and which must not.
//! At the end everything is destroyed, and every token, slot and byte of arena must be back.

mod dice;
mod node;
mod objects;
mod traffic;

use std::collections::BTreeMap;

use bareverbs_shim::sim::{Fabric, Faults};

use self::dice::Dice;
use self::node::Model;
use crate::support::ms;

const STEPS: usize = 1500;

/// How often each thing has come about, so that the test can tell that it reaches them.
type Tally = BTreeMap<String, u32>;

fn run(seed: u64, tally: &mut Tally) {
    let (fabric, dice) = (Fabric::new(seed), &mut Dice::new(seed));
    fabric.set_faults(Faults::new().with_loss(0.02).with_duplication(0.02).with_reordering(0.02));
    let mut models = [(); 2].map(|()| Model::new(&fabric));
    for _ in 0..STEPS {
        models.swap(0, dice.below(2));
        let [one, other] = &mut models;
        // A step that finds nothing to work on gives `None`.
        let _ = match dice.below(20) {
            0..=2 => one.create(dice),
            3 => one.destroy(dice),
            4 => one.change(dice),
            5 => one.change_memory(dice),
            6 | 7 => one.connect(other, dice),
            8..=10 => one.post_recv(dice),
            11..=14 => one.post_send(other, dice),
            15..=17 => one.take(dice, tally),
            _ => {
                fabric.run_for([&mut one.node, &mut other.node], ms(1 << dice.below(9)));
                Some(())
            }
        };
    }
    models.into_iter().for_each(|model| model.wind_up(tally));
}

/// `MODEL_SEEDS` asks for more runs than the usual 200.
#[test]
fn no_sequence_of_verbs_panics_leaks_or_loses_a_buffer() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    let mut tally = Tally::new();
    for seed in 0..seeds {
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed, &mut tally)));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
    let successes = "Send Write Read FetchAdd AtomicWrite BindWindow Invalidate Recv RecvWrite";
    let others = "Flushed RemoteAccessError RetryExceeded LocalLengthError WindowBindError \
        datagram shared invalidated unreceived LastWqeReached SrqLimitReached SendQueueDrained";
    for name in successes.split(' ').chain(others.split(' ')) {
        assert!(tally.contains_key(name), "no run came to {name}: {tally:?}");
    }
}
