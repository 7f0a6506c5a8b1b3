//! What a random run consists of.

use bareverbs::Mtu;
use bareverbs_shim::sim::Faults;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::ms;

/// The bytes that each flow can reach at its target.
pub(super) const MEMORY: usize = 24 * 1024;
pub(super) const MAX_INLINE: u32 = 300;

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) faults: Faults,
    pub(super) is_lossless: bool,
    pub(super) windows: [u32; 2],
    pub(super) connections: Vec<Connection>,
}

/// Each array has an entry for the requests of each side.
#[derive(Clone, Debug)]
pub(super) struct Connection {
    pub(super) mtu: Mtu,
    pub(super) send_depth: u32,
    /// A shallow queue runs dry, which brings RNR NAKs.
    pub(super) recv_depth: u32,
    pub(super) psns: [u32; 2],
    pub(super) reads: [u8; 2],
    pub(super) steps: [Vec<Step>; 2],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) verb: Verb,
    pub(super) len: usize,
    /// Where in the target's memory, before that is made to fit.
    pub(super) offset: usize,
    pub(super) segments: usize,
    pub(super) is_inline: bool,
    pub(super) is_batched: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Verb {
    Send { immediate: Option<u32> },
    Write { immediate: Option<u32> },
    Read,
    FetchAdd { add: u64 },
    CompareSwap { hits: bool, new: u64 },
}

fn step(mtu: usize) -> impl Strategy<Value = Step> {
    let verb = prop_oneof![
        3 => any::<Option<u32>>().prop_map(|immediate| Verb::Send { immediate }),
        3 => any::<Option<u32>>().prop_map(|immediate| Verb::Write { immediate }),
        3 => Just(Verb::Read),
        1 => any::<u64>().prop_map(|add| Verb::FetchAdd { add }),
        1 => any::<(bool, u64)>().prop_map(|(hits, new)| Verb::CompareSwap { hits, new }),
    ];
    let len = prop_oneof![
        1 => Just(0),
        4 => 1..=MAX_INLINE as usize,
        4 => (1..5usize, 0..3usize).prop_map(move |(packets, edge)| packets * mtu + edge - 1),
        1 => 0..=MEMORY,
    ];
    // Most requests go to the same few words, so that their order shows.
    let offset = prop_oneof![0..32usize, 0..MEMORY];
    (verb, len, offset, 1..=4usize, any::<(bool, bool)>()).prop_map(
        |(verb, len, offset, segments, (is_inline, is_batched))| Step {
            verb,
            len,
            offset,
            segments,
            is_inline,
            is_batched,
        },
    )
}

fn connection() -> impl Strategy<Value = Connection> {
    select(&[Mtu::B256, Mtu::B512, Mtu::B1024, Mtu::B2048, Mtu::B4096]).prop_flat_map(|mtu| {
        let psn = || prop_oneof![0xff_ffc0..=0xff_ffffu32, 0..=0xff_ffffu32];
        let steps = || vec(step(mtu.bytes() as usize), 0..40);
        (1..=32u32, 1..=16u32, [psn(), psn()], [1..=8u8, 1..=8u8], [steps(), steps()]).prop_map(
            move |(send_depth, recv_depth, psns, reads, steps)| Connection {
                mtu,
                send_depth,
                recv_depth,
                psns,
                reads,
                steps,
            },
        )
    })
}

fn plan(faults: impl Strategy<Value = Faults>, is_lossless: bool) -> impl Strategy<Value = Plan> {
    let window = || select(&[64, 1, 2, 3, 7, 16, 500]);
    (any::<u64>(), faults, [window(), window()], vec(connection(), 1..=3)).prop_map(
        move |(seed, faults, windows, connections)| Plan {
            seed,
            faults,
            is_lossless,
            windows,
            connections,
        },
    )
}

/// A probability that is often at one of its ends.
fn up_to(most: f64) -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), 0.0..most, Just(most)]
}

pub(super) fn lossless() -> impl Strategy<Value = Plan> {
    plan(up_to(0.5).prop_map(|busy| Faults::new().with_busy_links(busy)), true)
}

pub(super) fn faulty() -> impl Strategy<Value = Plan> {
    let chances = [up_to(0.1), up_to(0.1), up_to(0.1), up_to(0.01), up_to(0.5)];
    let faults = (chances, any::<bool>()).prop_map(|([loss, twice, late, bit, busy], flaps)| {
        let faults = Faults::new()
            .with_latency(ms(1))
            .with_loss(loss)
            .with_duplication(twice)
            .with_reordering(late)
            .with_corruption(bit)
            .with_busy_links(busy);
        if flaps { faults.with_flaps(ms(400), ms(10)) } else { faults }
    });
    plan(faults, false)
}
