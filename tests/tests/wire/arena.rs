//! A fixed arena holds what `Config::arena_bytes` promises, and running out is only an error.

use bareverbs::mad::{AgentConfig, Class};
use bareverbs::{
    Arena, Buffer, Capacity, ConnectParams, Error, Port, QpConfig, QpSizes, SrqAttr, Status,
};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Node};
use proptest::prelude::*;

use crate::seeded;
use crate::support::{JUMBO, Pair, Side, ms, status};

/// An arena of exactly `len` bytes, whose start is `skew` bytes off.
pub(crate) fn arena(len: usize, skew: usize) -> Result<Arena, Error> {
    Arena::new(&mut vec![0xcc; len + skew].leak()[skew..])
}

pub(crate) fn open(fabric: &Fabric, config: &Config, arena: Arena) -> Result<Node, Error> {
    let link = fabric.link(JUMBO);
    let address = link.ip();
    bareverbs_roce::open(link, address, [7; 16], config, arena)
}

/// Creates all of `capacity`, each thing at its largest.
fn fill(node: &mut Node, capacity: &Capacity) -> Result<Vec<Buffer>, Error> {
    let pds = (0..capacity.pds()).map(|_| node.create_pd()).collect::<Result<Vec<_>, _>>()?;
    let cqs = (0..capacity.cqs()).map(|_| node.create_cq(capacity.cq_depth()));
    let cqs = cqs.collect::<Result<Vec<_>, _>>()?;
    let sizes = QpSizes::new(capacity.queue_depth(), capacity.queue_depth())
        .with_segments(capacity.segments())
        .with_max_inline(capacity.inline_bytes());
    for index in 0..capacity.qps() {
        let qp = node.create_qp(&QpConfig::rc(pds[0], cqs[0], sizes))?;
        if index < capacity.endpoints() {
            node.connect(qp, ([198, 18, 0, 77], 1), &ConnectParams::new())?;
        }
    }
    for _ in 0..capacity.srqs() {
        node.create_srq(
            pds[0],
            &SrqAttr::new(capacity.queue_depth()).with_segments(capacity.segments()),
        )?;
    }
    let agent = AgentConfig::new(Class::ADMINISTRATION, 2).with_rmpp(true).with_depth(u32::MAX);
    for _ in 0..capacity.agents() {
        node.register_agent(Port::FIRST, &agent)?;
    }
    for _ in 0..capacity.listeners() {
        node.listen(([0; 4], 0), 1)?;
    }
    // Buffers of one byte waste the most.
    let rest = capacity.buffer_bytes() - (capacity.regions() - 1);
    let lens = (1..capacity.regions()).map(|_| 1).chain([rest as usize]);
    lens.map(|len| node.allocate(pds[0], len)).collect()
}

prop_compose! {
    fn config()(
        [pds, regions, cqs] in [1..6u32, 1..20, 1..5],
        [qps, listeners, endpoints] in [0..9u32, 0..4, 0..9],
        [cq_depth, depth, segments, inline, reads] in [1..70u32, 0..40, 0..33, 0..100, 0..20],
        (buffer_bytes, neighbours, ping_len) in (20..9000u32, 1..20usize, 0..1600usize),
        [srqs, handles, windows, attachments, agents, mads, events] in [0..3u32, 0..5, 0..5, 0..4, 0..3, 1..6, 0..9],
        (addresses, pkeys, has_loopback) in (1..4usize, 1..20u16, any::<bool>()),
    ) -> Config {
        let objects = Capacity::new().with_pds(pds).with_regions(regions).with_cqs(cqs).with_qps(qps);
        let queues = objects.with_cq_depth(cq_depth).with_queue_depth(depth).with_segments(segments);
        let capacity = queues.with_inline_bytes(inline).with_reads(reads).with_buffer_bytes(buffer_bytes);
        let capacity = capacity.with_listeners(listeners).with_endpoints(endpoints);
        let capacity = capacity.with_srqs(srqs.min(depth).min(segments)).with_address_handles(handles);
        let capacity = capacity.with_windows(windows).with_attachments(attachments).with_events(events);
        let config = Config::new(capacity.with_agents(agents).with_mads(mads));
        let config = config.with_addresses(addresses).with_pkeys(pkeys).with_loopback(has_loopback);
        config.with_neighbours(neighbours).with_ping_len(ping_len)
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn arena_bytes_holds_the_whole_capacity_with_little_to_spare(config in config(), skew in 0..16usize) {
        let arena = arena(config.arena_bytes(), skew).unwrap();
        let empty = arena.free_bytes();
        let mut node = open(&Fabric::new(1), &config, arena).unwrap();
        let buffers = fill(&mut node, config.capacity()).unwrap();
        let rounding = Arena::OVERHEAD + 16 * buffers.len();
        prop_assert!(arena.free_bytes() <= Some(rounding), "{:?} bytes are left", arena.free_bytes());
        drop((node, buffers));
        prop_assert_eq!(arena.free_bytes(), empty);
    }

    #[test]
    fn a_smaller_arena_gives_no_memory_and_leaks_nothing(config in config(), percent in 0..80usize) {
        let Ok(arena) = arena(config.arena_bytes() * percent / 100, 0) else { return Ok(()) };
        let empty = arena.free_bytes();
        let filled = open(&Fabric::new(1), &config, arena)
            .and_then(|mut node| fill(&mut node, config.capacity()));
        prop_assert_eq!((status(filled), arena.free_bytes()), (Status::NoMemory, empty));
    }
}

#[test]
fn a_full_arena_still_connects_and_carries_traffic() {
    let (fabric, config) = (Fabric::new(1), Config::new(Capacity::new().with_qps(2)));
    let arena = arena(config.arena_bytes(), 0).unwrap();
    let mut a = Side::sized(open(&fabric, &config, arena).unwrap(), 16, QpSizes::new(8, 8));
    let message = a.buffer(b"no room left");
    let _rest = bareverbs::Memory::zeroed(arena, arena.free_bytes().unwrap()).unwrap();
    assert_eq!(status(a.node.allocate(a.pd, 1)), Status::NoMemory);
    assert_eq!(
        status(a.node.create_qp(&QpConfig::rc(a.pd, a.cq, QpSizes::new(1, 1)))),
        Status::NoMemory
    );
    let mut pair = Pair { a, b: Side::new(&fabric), fabric };
    pair.connect(&ConnectParams::new());
    pair.b.receive(12);
    pair.a.post(bareverbs::Request::send(message));
    pair.run(ms(1));
    assert_eq!(pair.b.arrived(), b"no room left");
}
