//! What is particular to VFIO, in a guest that has the ConnectX model bound to vfio-pci. A card has one
//! owner, so these run one at a time.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use bareverbs::{
    Access, AddressVector, Capacity, Cq, Mtu, Pd, Port, Psn, Qp, QpAttr, QpConfig, QpSizes,
    Refused, Request, Status,
};
use bareverbs_shim::{AnyDevice, HostDevice, Options};
use rustix::event::{PollFd, PollFlags, poll};

use crate::rig::{LONG, SHORT};

const ADDRESS: [u8; 4] = [192, 0, 2, 2];
/// The driver wakes every 2 s to check the card's health. That alone cannot serve this many in `LONG`.
const ROUNDS: u8 = 40;

fn open() -> io::Result<HostDevice> {
    let card = std::env::var("BAREVERBS_TEST_CARD").expect("BAREVERBS_TEST_CARD names the card");
    Options::new()
        .with_address(ADDRESS)
        .with_capacity(Capacity::host().with_regions(512))
        .open_vfio(&card)
}

/// An RC QP that is its own peer.
fn looped(device: &mut AnyDevice) -> bareverbs::Result<(Pd, Cq, Qp)> {
    let (pd, cq) = (device.create_pd()?, device.create_cq(8)?);
    let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(4, 4)))?;
    let gid = device.query_gid(Port::FIRST, 1)?;
    let (path, psn) = (AddressVector::new(Port::FIRST, gid, gid), Psn::new(0));
    let rtr = QpAttr::ready_to_receive(path, Mtu::B1024, device.qpn(qp)?, psn);
    for change in [QpAttr::init(Port::FIRST), rtr, QpAttr::ready_to_send(psn)] {
        device.modify_qp(qp, &change)?;
    }
    Ok((pd, cq, qp))
}

fn post_round(device: &mut AnyDevice, pd: Pd, qp: Qp) -> bareverbs::Result<()> {
    let (room, message) = (device.allocate(pd, 1)?, device.allocate(pd, 1)?);
    device.post_recv(qp, room, 0).map_err(Refused::discard)?;
    device.post_send(qp, Request::send(message)).map_err(Refused::discard)
}

fn becomes_readable(device: &HostDevice, within: Duration) -> bool {
    poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&within.try_into().unwrap())).unwrap() > 0
}

#[test]
fn options_that_do_not_suit_are_refused_before_any_card_is_looked_for() -> io::Result<()> {
    let fit = Options::new().with_address(ADDRESS);
    for (opened, wanted) in [
        (Options::new().open_vfio("03:00.0"), "needs an address"),
        (fit.clone().with_capture("unused").open_vfio("03:00.0"), "cannot be captured"),
        (fit.clone().with_link("udp".parse()?).open_vfio("03:00.0"), "takes no link"),
        (fit.open_vfio("mlx5_0"), "not a PCI address"),
        (fit.with_link_mtu(4200).open("bareverbs0"), "only a card"),
    ] {
        let error = opened.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(wanted),
            "{error}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs the ConnectX model; `cargo xtask test` runs it in the guest"]
fn interrupts_wake_an_event_loop_and_a_progress_thread() -> io::Result<()> {
    let mut device = open()?;
    let (pd, cq, qp) = looped(&mut device)?;
    let start = Instant::now();
    for _ in 0..ROUNDS {
        // Nothing but an interrupt can tell of a post that follows `arm`.
        device.arm();
        post_round(&mut device, pd, qp)?;
        let mut left = 2;
        while left > 0 {
            assert!(becomes_readable(&device, LONG) && start.elapsed() < LONG);
            device.poll_now();
            while let Some(done) = device.poll_cq(cq)? {
                done.result()?;
                left -= 1;
            }
            device.arm();
        }
    }
    let is_quiet = (0..10).any(|_| {
        device.poll_now();
        device.arm();
        !becomes_readable(&device, SHORT)
    });
    assert!(is_quiet, "the descriptor is readable with nothing to do");

    let (device, start) = (device.into_threaded()?, Instant::now());
    for _ in 0..ROUNDS {
        device.with(|device| post_round(device, pd, qp))?;
        (0..2).try_for_each(|_| device.wait_completion(cq, LONG)?.result())?;
        assert!(start.elapsed() < LONG);
    }
    Ok(())
}

#[test]
#[ignore = "needs the ConnectX model; `cargo xtask test` runs it in the guest"]
fn constants_reach_a_large_unaligned_region() -> io::Result<()> {
    static CONSTANT: [u8; 9001] = [0x5a; 9001];
    const LEN: usize = (2 << 20) + 12_345;

    let mut device = open()?;
    let (pd, cq, qp) = looped(&mut device)?;
    // The kernel would refuse to pin these pages for writing.
    let [first, second] =
        [1, 2].map(|skip| device.register_frozen(pd, &CONSTANT[skip..], Access::empty()));
    device.deregister(first?).map_err(Refused::discard)?;
    let mut room = device.register(pd, &mut vec![0; LEN].leak()[7..]).map_err(Refused::discard)?;
    let tail = room.split_off(room.len() - 8999)?;
    device.post_recv(qp, tail, 1).map_err(Refused::discard)?;
    device.post_send(qp, Request::send(second?)).map_err(Refused::discard)?;

    let mut arrived = Vec::new();
    for _ in 0..2 {
        let mut done = device.wait_completion(cq, LONG)?;
        done.result()?;
        arrived.extend(done.take_buffer().map(|buffer| buffer.to_vec()));
    }
    assert!(arrived == [&CONSTANT[2..]] && room.iter().all(|&byte| byte == 0));
    Ok(())
}

#[test]
#[ignore = "needs the ConnectX model; `cargo xtask test` runs it in the guest"]
fn the_limit_on_mappings_is_named_and_is_not_fatal() -> io::Result<()> {
    let mut device = open()?;
    assert_eq!(open().unwrap_err().kind(), ErrorKind::ResourceBusy);
    let (pd, mut buffers) = (device.create_pd()?, Vec::new());
    // The guest allows fewer mappings than the device has regions.
    let error = loop {
        match device.allocate(pd, 1) {
            Ok(buffer) => buffers.push(buffer),
            Err(error) => break error,
        }
    };
    assert!(
        error.status() == Status::NoMemory && error.subject().contains("dma_entry_limit"),
        "{error}"
    );
    device.deregister(buffers.pop().unwrap()).map_err(Refused::discard)?;
    device.allocate(pd, 1)?;
    assert_eq!(device.card().unwrap().failure(), None);
    Ok(())
}
