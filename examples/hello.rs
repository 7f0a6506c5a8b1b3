//! Two nodes in one process: one writes into the memory of the other.

use bareverbs::{Access, ConnectParams, Error, QpConfig, QpSizes, Refused, Request};
use bareverbs_shim::sim::Fabric;

fn main() -> Result<(), Error> {
    let fabric = Fabric::new(1);
    let (mut a, mut b) = (fabric.node()?, fabric.node()?);
    let (a_pd, a_cq) = (a.create_pd()?, a.create_cq(8)?);
    let (b_pd, b_cq) = (b.create_pd()?, b.create_cq(8)?);
    let a_qp = a.create_qp(&QpConfig::rc(a_pd, a_cq, QpSizes::new(4, 4)))?;
    let b_qp = b.create_qp(&QpConfig::rc(b_pd, b_cq, QpSizes::new(4, 4)))?;
    fabric.connect((&mut a, a_qp), (&mut b, b_qp), &ConnectParams::new())?;

    // B opens 11 bytes to its peer.
    let inbox = b.allocate(b_pd, 11)?;
    let inbox = b.expose(inbox, Access::REMOTE_WRITE).map_err(Refused::discard)?;

    // Posting moves A's buffer into the device, and the completion hands it back.
    let mut message = a.allocate(a_pd, 11)?;
    message.copy_from_slice(b"hello, RDMA");
    a.post_send(a_qp, Request::write(message, inbox.remote())).map_err(Refused::discard)?;
    let mut done = fabric.run_until([&mut a, &mut b], |[a, _]| a.poll_cq(a_cq))?;
    done.result()?;
    assert_eq!(done.take_buffer().as_deref(), Some(&b"hello, RDMA"[..]));

    // B takes its memory back from the peer, and only then can borrow it.
    let inbox = b.revoke(inbox).map_err(Refused::discard)?;
    println!("B has: {}", String::from_utf8_lossy(&inbox));
    Ok(())
}
