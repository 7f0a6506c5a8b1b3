use std::io::{self, ErrorKind};

use bareverbs::{Capacity, Gid, Port, Refused};
use bareverbs_shim::{HostDevice, Options, SOFTWARE_ADAPTER, ThreadedDevice, devices};

use crate::rig::{A, B, Network};

const _: () = {
    const fn is_send<T: Send>() {}
    const fn is_shareable<T: Send + Sync + Clone>() {}
    is_send::<HostDevice>();
    is_shareable::<ThreadedDevice>();
};

#[test]
fn the_listed_adapter_opens_on_loopback_by_name_and_by_guid() -> io::Result<()> {
    let (network, listed) = (Network::new()?, devices()?.remove(0));
    assert_eq!(listed.name(), "bareverbs0");
    let (options, text) = (network.options()?, listed.node_guid().to_string());
    for selector in [listed.name().into(), listed.node_guid().into(), text.as_str().into()] {
        let selector: bareverbs::DeviceSelector<'_> = selector;
        let device = options.open(selector)?;
        assert_eq!(device.query_device()?.node_guid(), listed.node_guid());
        assert_eq!(device.query_gid(Port::FIRST, 1)?, Gid::from(A));
    }
    Ok(())
}

#[test]
fn the_options_set_the_address_and_the_capacity() -> io::Result<()> {
    let network = Network::new()?;
    let options = network.options()?.with_address(B).with_capacity(Capacity::new().with_qps(3));
    let attr = options.open(SOFTWARE_ADAPTER)?.query_device()?;
    assert_eq!((attr.max_qps(), attr.node_guid()), (3, options.devices()?[0].node_guid()));
    assert_ne!(attr.node_guid(), devices()?[0].node_guid());
    Ok(())
}

#[test]
fn each_refusal_has_its_kind() -> io::Result<()> {
    let (network, kind) = (Network::new()?, |opened: io::Result<_>| opened.unwrap_err().kind());
    let _taken = network.open(A)?;
    assert_eq!(kind(network.open(A)), ErrorKind::AddrInUse);
    assert_eq!(kind(bareverbs_shim::open("no-such-device")), ErrorKind::NotFound);
    let no_address = Options::new().with_link("qemu:a,b".parse()?);
    assert_eq!(kind(no_address.open(SOFTWARE_ADAPTER)), ErrorKind::InvalidInput);
    let too_large =
        network.options()?.with_address(B).with_capacity(Capacity::new().with_segments(33));
    assert_eq!(kind(too_large.open(SOFTWARE_ADAPTER)), ErrorKind::InvalidInput);
    Ok(())
}

#[test]
fn every_opening_has_a_new_seed() -> io::Result<()> {
    let network = Network::new()?;
    let draw = || network.open(A).map(|mut device| [(); 4].map(|()| device.random_psn()));
    assert_ne!(draw()?, draw()?);
    Ok(())
}

#[test]
fn a_vec_is_registered_in_place_and_comes_back() -> io::Result<()> {
    let network = Network::new()?;
    let mut device = network.open(A)?;
    let (pd, bytes) = (device.create_pd()?, vec![7; 100]);
    let start = bytes.as_ptr();
    let mut buffer = device.register(pd, bytes).map_err(Refused::discard)?;
    buffer[0] = 8;
    let memory = device.deregister(buffer).map_err(Refused::discard)?.unwrap();
    assert_eq!((memory.as_ptr(), &memory[..2]), (start, &[8, 7][..]));
    Ok(())
}
