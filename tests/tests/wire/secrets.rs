//! Keys and first PSNs follow from the seed, and not from each other.
//!
//! No test can show that SipHash is unpredictable. These show that it is what `Random` computes, and
//! that as many bits as the manual says come from it, where a counter or a shift register would fail.

use std::collections::HashSet;
use std::hash::Hasher;

use bareverbs::{Access, Arena, ConnectParams, Device, Provider, QpAttr, QpState, WindowType};
use bareverbs_connectx_model::Options;
use bareverbs_hal::Random;
use bareverbs_shim::sim::Fabric;
use bareverbs_tests::cards::{self, Bench};

use crate::support::{CONFIG, JUMBO, Pair, Side, ms};

const SAMPLES: usize = 192;

/// The length of the shortest linear rule that gives each bit from those before it, by Berlekamp and
/// Massey. For random bits that is close to half of their number.
fn linear_complexity(bits: &[bool]) -> usize {
    let mut rule = Vec::from_iter((0..=bits.len()).map(|tap| tap == 0));
    let (mut earlier, mut len, mut gap) = (rule.clone(), 0, 1);
    for at in 0..bits.len() {
        if (0..=len).fold(false, |sum, tap| sum ^ (rule[tap] & bits[at - tap])) {
            let before = rule.clone();
            rule[gap..].iter_mut().zip(&earlier).for_each(|(tap, old)| *tap ^= old);
            if 2 * len <= at {
                (earlier, len, gap) = (before, at + 1 - len, 0);
            }
        }
        gap += 1;
    }
    len
}

/// How many of the numbers' bits follow no rule, and are no copy of another.
fn free_bits(numbers: &[u32]) -> usize {
    let columns = (0..32).map(|bit| Vec::from_iter(numbers.iter().map(|it| it >> bit & 1 == 1)));
    let is_free = |column: &Vec<bool>| {
        let ones = column.iter().filter(|&&bit| bit).count();
        let changes = column.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let is_even = |count: usize| count.abs_diff(SAMPLES / 2) < SAMPLES / 6;
        is_even(ones) && is_even(changes) && linear_complexity(column).abs_diff(SAMPLES / 2) < 10
    };
    columns.filter(is_free).collect::<HashSet<_>>().len()
}

fn sample(next: impl FnMut() -> u32) -> Vec<u32> {
    std::iter::repeat_with(next).take(SAMPLES).collect()
}

/// Checks numbers that `draw` takes from a pair whose seeds differ in one bit from run to run.
#[track_caller]
fn assert_secret(bits: usize, draw: fn(&mut Pair) -> u32) {
    let [first, again, other] = [0, 0, 1 << 127].map(|seed: u128| {
        let fabric = Fabric::new(1);
        let [a, b] = [seed, seed | 1].map(|seed| {
            let link = fabric.link(JUMBO);
            let (ip, seed) = (link.ip(), seed.to_le_bytes());
            Side::on(bareverbs_roce::open(link, ip, seed, &CONFIG, Arena::heap()).unwrap())
        });
        let mut pair = Pair { fabric, a, b };
        sample(|| draw(&mut pair))
    });
    assert_eq!((free_bits(&first), &first), (bits, &again));
    let differences = Vec::from_iter(first.iter().zip(other).map(|(one, other)| one ^ other));
    assert_eq!(free_bits(&differences), bits);
}

/// The key of a region that takes the place of the last one.
fn next_region_key(device: &mut Device<impl Provider>) -> u32 {
    let pd = device.create_pd().unwrap();
    let buffer = device.allocate(pd, 8).unwrap();
    let memory = device.expose(buffer, Access::REMOTE_WRITE).unwrap();
    let key = memory.remote().rkey().get();
    device.deregister(memory).unwrap();
    device.destroy_pd(pd).unwrap();
    key
}

/// The PSNs at which the two sides of a new connection expect each other to start.
fn next_first_psns(pair: &mut Pair) -> [u32; 2] {
    let ends = pair.connect(&ConnectParams::new());
    [(&mut pair.a, ends.0), (&mut pair.b, ends.1)].map(|(side, endpoint)| {
        let psn = side.query_qp(side.qp).unwrap().recv_psn();
        side.destroy_endpoint(endpoint).unwrap();
        side.modify(&QpAttr::to(QpState::Reset));
        psn.get()
    })
}

#[test]
fn a_counter_and_a_shift_register_have_no_free_bits() {
    let steps: [fn(u32) -> u32; 3] = [
        |last| last + 1,
        |last| last + 0x100,
        |last| {
            let mixed = last ^ last << 13;
            let mixed = mixed ^ mixed >> 17;
            mixed ^ mixed << 5
        },
    ];
    for step in steps {
        let mut last = 0x1234_5678;
        let next = || {
            last = step(last);
            last
        };
        assert_eq!(free_bits(&sample(next)), 0);
    }
}

#[test]
fn random_numbers_are_siphash_of_a_counter_under_the_whole_seed() {
    let mut random = Random::new(*b"sixteen byte key");
    let [low, high] = [*b"sixteen ", *b"byte key"].map(u64::from_le_bytes);
    for counter in 1..100u64 {
        #[allow(deprecated, reason = "it is a second implementation of SipHash-2-4")]
        let mut hasher = std::hash::SipHasher::new_with_keys(low, high);
        hasher.write(&counter.to_le_bytes());
        assert_eq!(u64::from(random.next_u32()), hasher.finish() >> 32);
    }
}

#[test]
fn a_regions_key_has_21_secret_bits_among_1024_regions() {
    assert_secret(21, |pair| next_region_key(&mut pair.a.node));
}

#[test]
fn each_bind_of_a_window_has_13_new_secret_bits_among_1024_windows() {
    let mut pair = Pair::connected();
    let (memory, pd) = (pair.a.exposed(&[0; 8], Access::BIND_WINDOW), pair.a.pd);
    let window = pair.a.create_window(pd, WindowType::One).unwrap();
    let keys = sample(|| {
        let Side { node, qp, .. } = &mut pair.a;
        let at = node.bind_window(*qp, window, memory.clone(), Access::REMOTE_READ, 0).unwrap();
        pair.run(ms(1));
        pair.a.completion().result().unwrap();
        at.rkey().get()
    });
    assert_eq!(free_bits(&keys), 13);
}

#[test]
fn first_psns_have_24_secret_bits_on_both_sides_of_a_connection_and_by_hand() {
    assert_secret(24, |pair| next_first_psns(pair)[0]);
    assert_secret(24, |pair| next_first_psns(pair)[1]);
    assert_secret(24, |pair| pair.a.random_psn().get());
}

#[test]
fn on_a_card_a_key_has_8_secret_bits_and_a_first_psn_24() {
    let card = Bench::new(1).card(Options::default());
    let mut device = cards::open(&card, &cards::CONFIG, Arena::heap()).unwrap();
    assert_eq!(free_bits(&sample(|| next_region_key(&mut device))), 8);
    assert_eq!(free_bits(&sample(|| device.random_psn().get())), 24);
}
