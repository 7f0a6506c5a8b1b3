//! What may cross threads, and locks and executors of a user's own.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use bareverbs::{
    Access, Agent, Ah, Arena, Buffer, Capacity, Client, Completion, ConnectParams, Cq, Device,
    Endpoint, EndpointInfo, Error, Event, Exposed, Frozen, Lane, Listener, Lock, Memory, Mr, Mw,
    Pd, Provider, Qp, Refused, Registry, Request, Result, Segment, Shared, SharedDevice, SpinLock,
    Srq, StaticBytes, Unreceived,
};
use bareverbs_hal::{DirectDma, Interface, Mapped, MmioHca, SharedMac};
use bareverbs_mlx5::ConnectX;
use bareverbs_roce::Adapter;
use bareverbs_shim::sim::{Fabric, Node, SimLink};

use crate::verbs::connected;

pub const fn is_send<T: Send + ?Sized>() {}
pub const fn is_send_and_sync<T: Send + Sync + ?Sized>() {}

const _: () = {
    is_send_and_sync::<(Pd, Cq, Qp, Srq, Ah, Mw, Mr, Agent, Listener, Endpoint)>();
    is_send_and_sync::<(Buffer, Frozen, Exposed, Segment, Memory, Request<Buffer>)>();
    is_send_and_sync::<(Completion, Unreceived, Event, EndpointInfo, Error, Refused<Buffer>)>();
    is_send_and_sync::<(Arena, Capacity, StaticBytes<1>, Access, ConnectParams<'static>)>();
    is_send_and_sync::<(Lane, SpinLock, Interface, Mapped, Fabric, SharedMac<SimLink>)>();
    is_send_and_sync::<Shared<dyn Provider + Send>>();
    is_send_and_sync::<Shared<Adapter<SimLink>, Mutex<()>>>();
    is_send_and_sync::<Client<Arc<Shared<dyn Provider + Send>>>>();
    is_send_and_sync::<Registry<&'static Shared<dyn Provider + Send>, 2>>();
    is_send::<Device<dyn Provider + Send>>();
    is_send::<(Node, Device<ConnectX<MmioHca, DirectDma, crate::board::Slot>>)>();
};

fn a_future_can_be_spawned(
    device: &Shared<Adapter<SimLink>>,
    (cq, listener, endpoint): (Cq, Listener, Endpoint),
    (agent, into): (Agent, &mut [u8]),
) -> impl Send {
    let of_endpoints =
        (device.request(listener), device.connected(endpoint), device.disconnected(endpoint));
    (device.completion(cq), device.event(), device.mad(agent, into), of_endpoints)
}

fn an_iterator_can_be_held_across_an_await(
    node: &mut Node,
    (cq, lane, done): (Cq, &Lane, &mut Completion),
) {
    fn held(_: impl Iterator + Send) {}
    held(node.completions(cq));
    held(lane.qps());
    held(done.take_segments());
}

#[derive(Default)]
struct OurLock(Mutex<()>);

// SAFETY: the mutex is held throughout.
unsafe impl Lock for OurLock {
    fn with<R>(&self, locked: impl FnOnce() -> R) -> R {
        let _held = self.0.lock().unwrap();
        locked()
    }
}

struct OneThread(RefCell<Node>);

impl SharedDevice for OneThread {
    type Provider = Adapter<SimLink>;

    fn with<R>(&self, verbs: impl FnOnce(&mut Node) -> R) -> R {
        verbs(&mut self.0.borrow_mut())
    }
}

#[test]
fn clients_of_a_registry_have_their_own_objects() -> Result<()> {
    let node = Fabric::new(1).node()?;
    let shared: Arc<Shared<dyn Provider + Send, OurLock>> =
        Arc::new(Shared::with_lock(node, OurLock::default()));
    let mut registry = Registry::<_, 2>::new();
    registry.add(shared).map_err(Refused::discard)?;
    let guid = registry.query("bareverbs0")?.node_guid();
    assert_eq!(registry.devices().collect::<Vec<_>>(), [("bareverbs0", guid)]);
    assert!(registry.addresses().any(|address| address.node_guid() == guid));
    let (ours, theirs) = (registry.open("bareverbs0")?, registry.open(guid)?);
    let pd = ours.with(|device| device.create_pd())?;
    let elsewhere = std::thread::spawn(move || theirs.with(|device| device.destroy_pd(pd)));
    assert!(elsewhere.join().unwrap().is_err());
    ours.with(|device| device.destroy_pd(pd))?;
    registry.remove(guid).map(drop)
}

#[test]
fn a_future_gives_a_completion() -> Result<()> {
    let (fabric, mut a, mut b) = connected()?;
    b.node.post_recv(b.qp, (), 7).map_err(Refused::discard)?;
    let device = OneThread(RefCell::new(b.node));
    let (mut future, mut task) =
        (pin!(device.completion(b.cq)), Context::from_waker(Waker::noop()));
    assert!(future.as_mut().poll(&mut task).is_pending());
    a.node.post_send(a.qp, Request::send(())).map_err(Refused::discard)?;
    device
        .with(|b| fabric.run_until([&mut a.node, b], |[node, _]| node.poll_cq(a.cq)))?
        .result()?;
    assert!(matches!(future.poll(&mut task), Poll::Ready(Ok(done)) if done.context() == 7));
    Ok(())
}
