//! The transport names objects by handles, which only a `Device` can make. The card keeps its own
//! books, so one handle of each kind serves for all.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use bareverbs::provider::Part;
use bareverbs::{AddressVector, Ah, Arena, Capacity, Cq, Pd, Port, Qp, QpConfig, QpSizes, Result};
use bareverbs_roce::Config;

use super::port::Outbox;

pub(crate) struct Handles {
    pub(crate) pd: Pd,
    pub(crate) cq: Cq,
    pub(crate) qp: Qp,
    pub(crate) ah: Ah,
}

pub(crate) static HANDLES: LazyLock<Handles> =
    LazyLock::new(|| make().expect("an adapter on the heap has room for one object of each kind"));

fn make() -> Result<Handles> {
    // The card makes these with no verb, and the transport would pass over them.
    [Part::Migration, Part::OtherQps, Part::Resizing, Part::Srqs]
        .into_iter()
        .for_each(Part::note_use);
    let (ip, config) =
        (Ipv4Addr::new(192, 0, 2, 1), Config::new(Capacity::new().with_address_handles(1)));
    let mut device = bareverbs_roce::open(Outbox::default(), ip, [0; 16], &config, Arena::heap())?;
    let (pd, cq) = (device.create_pd()?, device.create_cq(2)?);
    let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1)))?;
    let ah = device.create_ah(pd, &AddressVector::new(Port::FIRST, ip.into(), ip.into()))?;
    Ok(Handles { pd, cq, qp, ah })
}
