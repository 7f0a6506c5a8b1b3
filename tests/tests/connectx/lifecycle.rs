//! Opening a card and letting go of it, also when that goes wrong at any step.

use std::time::Duration;

use bareverbs::{Arena, Capacity, QpConfig, QpSizes, SrqAttr, Status};
use bareverbs_connectx_model::ifc::{opcode, status};
use bareverbs_connectx_model::{CommandFault, Options, Rule};
use bareverbs_mlx5::Config;
use bareverbs_tests::cards::{self, Bench, Card, CardDevice};

use crate::rig::{Rig, assert_clean};

const SMALL: Config = Config::new(Capacity::new()).with_timeout(Duration::from_millis(100));

fn new_card() -> Card {
    Bench::new(1).card(Options::default().with_eswitch_manager(true))
}

fn open(card: &Card) -> Result<CardDevice, Status> {
    cards::open(card, &SMALL, Arena::heap()).map_err(|error| error.status())
}

/// The names of the commands of a start, and of a shutdown.
fn commands() -> [Vec<String>; 2] {
    let card = new_card();
    let names = || card.take_commands().iter().map(|command| command.name()).collect();
    let (device, start) = (open(&card).unwrap(), names());
    drop(device);
    [start, names()]
}

#[test]
fn a_card_can_be_opened_again_after_it_was_closed() {
    let card = new_card();
    for _ in 0..3 {
        let attr = open(&card).unwrap().query_device().unwrap();
        assert_eq!((attr.name().as_str(), attr.vendor_id()), ("connectx0", 0x2c9));
        assert!(attr.firmware_version().as_str().starts_with("16."), "{attr:?}");
        assert_clean(&card);
    }
}

#[test]
fn whichever_command_of_the_start_is_refused_nothing_is_left_behind() {
    let [start, _] = commands();
    let mut tolerated = Vec::new();
    for (skip, name) in start.iter().enumerate() {
        let card = new_card();
        card.inject_after(skip, CommandFault::Fail(status::INTERNAL_ERROR));
        match cards::open(&card, &SMALL, Arena::heap()) {
            Ok(_) => tolerated.push(name),
            Err(error) if start.contains(&error.subject().into()) => {}
            Err(error) => panic!("{name} failed, which gave {error}"),
        }
        assert_clean(&card);
    }
    // The host's byte order and the port's state, which a virtual function may not set.
    assert_eq!(tolerated, ["ACCESS_REG"; 2]);
}

#[test]
fn whichever_command_stalls_the_card_keeps_its_memory() {
    let [start, shutdown] = commands();
    for skip in 0..start.len() + shutdown.len() {
        let card = new_card();
        card.inject_after(skip, CommandFault::Stall);
        assert_eq!(open(&card).err(), (skip < start.len()).then_some(Status::Timeout), "{skip}");
        // It writes its answer long after the driver has gone.
        card.resume_commands();
        assert_eq!(card.violations(), [], "{skip}");
        assert!(card.dma().usage().pages > 0);
    }
}

#[test]
fn whichever_command_of_the_shutdown_is_refused_no_memory_in_use_is_freed() {
    let [_, shutdown] = commands();
    for (skip, name) in shutdown.iter().enumerate() {
        let card = new_card();
        let device = open(&card).unwrap();
        card.inject_after(skip, CommandFault::Fail(status::INTERNAL_ERROR));
        drop(device);
        // It does go on to ask for objects to be destroyed that the refused one still uses.
        let mut violations = card.violations();
        violations.retain(|it| it.rule != Rule::InUse || it.what.contains("memory"));
        assert_eq!(violations, [], "{name}");
        assert!(card.dma().usage().pages > 0, "{name}");
    }
}

#[test]
fn too_few_pages_at_any_step_of_the_start_give_an_error() {
    let opened = (0..).step_by(7).find(|&pages| {
        let card = new_card();
        card.dma().limit_pages(pages);
        let outcome = open(&card).map(drop);
        assert!(
            matches!(outcome, Ok(()) | Err(Status::NoMemory | Status::InsufficientResources)),
            "{outcome:?}"
        );
        assert_clean(&card);
        outcome.is_ok()
    });
    assert!(opened > Some(64));
}

#[test]
fn a_slow_command_is_waited_for() {
    let card = new_card();
    card.inject(opcode::INIT_HCA, CommandFault::Delay(Duration::from_millis(90)));
    drop(open(&card).unwrap());
    assert_clean(&card);
}

#[test]
fn a_card_that_is_absent_or_never_starts_is_refused() {
    let card = new_card();
    card.set_gone(true);
    assert_eq!(open(&card).err(), Some(Status::DeviceRemoved));
    card.set_gone(false);
    card.set_stays_initializing(true);
    assert_eq!(open(&card).err(), Some(Status::Timeout));
    assert_clean(&card);
}

#[test]
fn a_reset_brings_a_failed_card_back() {
    let card = new_card();
    let device = open(&card).unwrap();
    card.set_gone(true);
    drop(device);
    card.set_gone(false);
    assert!(open(&card).is_err());
    bareverbs_mlx5::reset(&mut card.reset_line(), &mut card.clone()).unwrap();
    card.take_violations();
    open(&card).unwrap().create_pd().unwrap();
    assert_eq!(card.violations(), []);
}

#[test]
fn a_setting_out_of_range_is_named_before_the_card_is_touched() {
    let card = new_card();
    for (config, name) in [
        (SMALL.with_link_mtu(351), "link_mtu"),
        (SMALL.with_name(&"x".repeat(65)), "name"),
        (SMALL.with_vector(2048), "vector"),
        (SMALL.with_timeout(Duration::ZERO), "timeout"),
    ] {
        let error = cards::open(&card, &config, Arena::heap()).unwrap_err();
        assert_eq!((error.status(), error.subject()), (Status::InvalidParameter, name));
    }
    assert!(card.take_commands().is_empty());
}

#[test]
fn the_stated_arena_holds_everything_at_its_largest() {
    const CAPACITY: Capacity = Capacity::new()
        .with_qps(3)
        .with_cqs(3)
        .with_srqs(2)
        .with_lanes(3)
        .with_queue_depth(5)
        .with_segments(3);
    let (card, config) = (new_card(), Config::new(CAPACITY));
    let arena = Arena::new(vec![0; config.arena_bytes()].leak()).unwrap();
    let mut device = cards::open(&card, &config, arena).unwrap();
    let pd = device.create_pd().unwrap();
    for _ in 0..2 {
        device.create_srq(pd, &SrqAttr::new(5).with_segments(3)).unwrap();
    }
    let lanes = [(); 3].map(|()| {
        let cq = device.create_cq(CAPACITY.cq_depth()).unwrap();
        device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(5, 5).with_segments(3))).unwrap();
        device.detach_lane(cq, &[]).unwrap()
    });
    drop((lanes, device));
    assert_clean(&card);
}

#[test]
fn a_lane_that_outlives_its_device_still_has_its_rings() {
    let mut rig = Rig::connected();
    rig.ours.await_message(8);
    let cq = rig.ours.cq;
    let mut lane = rig.ours.detach_lane(cq, &[]).unwrap();
    drop(rig.ours);
    assert_eq!(lane.poll_cq().unwrap().unwrap().status(), Status::Flushed);
    assert!(rig.card.summary().is_enabled);
    assert_eq!(rig.card.violations(), []);
}
