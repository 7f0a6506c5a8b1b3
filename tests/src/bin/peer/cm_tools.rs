//! Plays librdmacm's `ucmatose`, `udaddy` and `mckey`.
//!
//! Each sends its default of ten messages of 100 bytes. Those are uninitialised memory, so only
//! their number and length can be checked.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bareverbs::{
    Buffer, Completion, ConnectParams, Cq, Destination, Endpoint, Grh, Opcode, Pd, Port, Qkey, Qp,
    QpConfig, QpSizes, QpType, Qpn, Refused, Request,
};
use bareverbs_shim::HostDevice;

const COUNT: u32 = 10;
const SIZE: usize = 100;
const PLAIN: ConnectParams<'_> = ConnectParams::new();

pub(crate) struct Tool<'a> {
    device: &'a mut HostDevice,
    pd: Pd,
    timeout: Duration,
}

/// A QP with a receive posted for each message.
#[derive(Clone, Copy)]
struct Node {
    qp: Qp,
    sends: Cq,
    receives: Cq,
    /// The bytes that come before each message.
    prefix: usize,
}

impl<'a> Tool<'a> {
    pub(crate) fn new(device: &'a mut HostDevice, timeout: Duration) -> Result<Self> {
        Ok(Self { pd: device.create_pd()?, device, timeout })
    }

    /// The server speaks first, once all have connected, and hangs up.
    pub(crate) fn ucmatose_server(mut self, address: SocketAddr, connections: usize) -> Result<()> {
        let listener = self.device.listen(address, 16)?;
        println!("listening on {address}");
        let mut nodes = Vec::new();
        for _ in 0..connections {
            let endpoint = self.device.wait_request(listener, self.timeout)?;
            let node = self.node(QpType::Rc)?;
            self.device.accept(endpoint, node.qp, &PLAIN)?;
            self.await_messages(node)?;
            nodes.push((node, endpoint));
        }
        for &(_, endpoint) in &nodes {
            self.device.wait_connected(endpoint, self.timeout)?;
        }
        nodes.iter().try_for_each(|&(node, _)| self.send_all(node, Request::send))?;
        nodes.iter().try_for_each(|&(node, _)| self.receive_all(node).map(drop))?;
        nodes.iter().try_for_each(|&(_, endpoint)| self.device.disconnect(endpoint))?;
        self.finish(&nodes)
    }

    pub(crate) fn ucmatose_client(mut self, server: SocketAddr, connections: usize) -> Result<()> {
        let mut nodes = Vec::new();
        for _ in 0..connections {
            let node = self.node(QpType::Rc)?;
            nodes.push((node, self.device.connect(node.qp, server, &PLAIN)?));
            self.await_messages(node)?;
        }
        for &(node, endpoint) in &nodes {
            self.device.wait_connected(endpoint, self.timeout)?;
            self.receive_all(node).map(drop)?;
        }
        // The server may hang up before it has acknowledged these, so only its output tells.
        nodes.iter().try_for_each(|&(node, _)| self.post_all(node, Request::send))?;
        self.finish(&nodes)
    }

    fn finish(self, nodes: &[(Node, Endpoint)]) -> Result<()> {
        for &(_, endpoint) in nodes {
            self.device.wait_disconnected(endpoint, self.timeout)?;
        }
        // The answer to the last disconnect is still to leave.
        self.device.poll_now();
        println!("done with {} connections", nodes.len());
        Ok(())
    }

    /// The client speaks first, and gives its QP's number as each message's immediate.
    pub(crate) fn udaddy_server(mut self, address: SocketAddr) -> Result<()> {
        let listener = self.device.listen_datagrams(address, 1)?;
        println!("listening on {address}");
        let endpoint = self.device.wait_request(listener, self.timeout)?;
        let node = self.datagram_node()?;
        self.device.accept(endpoint, node.qp, &PLAIN)?;

        let mut last = self.receive_all(node)?;
        let sender = last.sender().context("a datagram has no sender")?;
        let named = last.immediate().map(Qpn::new);
        ensure!(named == Some(sender.qpn), "{sender:?} says that it is {named:?}");
        let datagram = last.take_buffer().context("the buffer was withheld")?;
        let ah = self.device.create_reply_ah(self.pd, &sender, &datagram)?;
        self.send_datagrams(node, Destination::new(ah, sender.qpn, Qkey::DEFAULT))?;
        println!("done");
        Ok(())
    }

    pub(crate) fn udaddy_client(mut self, server: SocketAddr) -> Result<()> {
        let (node, endpoint) = (self.datagram_node()?, self.device.lookup(server, &PLAIN)?);
        let to = self.destination(endpoint)?;
        self.send_datagrams(node, to)?;
        self.receive_all(node).map(drop)?;
        println!("done");
        Ok(())
    }

    pub(crate) fn mckey_receiver(mut self, group: IpAddr) -> Result<()> {
        let node = self.datagram_node()?;
        let endpoint = self.device.join_multicast(Some(node.qp), group, &PLAIN)?;
        self.device.wait_connected(endpoint, self.timeout)?;
        println!("joined {group}");
        self.receive_all(node).map(drop)?;
        println!("done");
        Ok(())
    }

    pub(crate) fn mckey_sender(mut self, group: IpAddr) -> Result<()> {
        let (node, endpoint) =
            (self.datagram_node()?, self.device.join_multicast(None, group, &PLAIN)?);
        let to = self.destination(endpoint)?;
        self.send_datagrams(node, to)?;
        println!("done");
        Ok(())
    }

    fn node(&mut self, qp_type: QpType) -> Result<Node> {
        let (sends, receives) = (self.device.create_cq(COUNT)?, self.device.create_cq(COUNT)?);
        let config = QpConfig::rc(self.pd, sends, QpSizes::new(COUNT, COUNT));
        let qp = self.device.create_qp(&config.with_qp_type(qp_type).with_recv_cq(receives))?;
        let prefix = if qp_type == QpType::Ud { Grh::PREFIX_LEN } else { 0 };
        Ok(Node { qp, sends, receives, prefix })
    }

    fn datagram_node(&mut self) -> Result<Node> {
        let node = self.node(QpType::Ud)?;
        self.device.start_qp(node.qp, Port::FIRST, Qkey::DEFAULT)?;
        self.await_messages(node).map(|()| node)
    }

    fn destination(&mut self, endpoint: Endpoint) -> Result<Destination> {
        self.device.wait_connected(endpoint, self.timeout)?;
        let peer = self.device.datagram_peer(endpoint)?;
        Ok(peer.through(self.device.create_ah(self.pd, peer.path())?))
    }

    fn await_messages(&mut self, node: Node) -> Result<()> {
        for _ in 0..COUNT {
            let room = self.device.allocate(self.pd, node.prefix + 2 * SIZE)?;
            self.device.post_recv(node.qp, room, 0).map_err(Refused::discard)?;
        }
        Ok(())
    }

    /// Gives the last one's completion.
    fn receive_all(&mut self, node: Node) -> Result<Completion> {
        let mut receive = || {
            let received = self.device.wait_completion(node.receives, self.timeout)?;
            received.result()?;
            let is_whole = received.byte_len() == node.prefix + SIZE;
            ensure!(is_whole && received.opcode() == Opcode::Recv, "got {received:?}");
            Ok(received)
        };
        (1..COUNT).try_for_each(|_| receive().map(drop))?;
        receive()
    }

    fn send_datagrams(&mut self, node: Node, to: Destination) -> Result<()> {
        let qpn = self.device.qpn(node.qp)?;
        self.send_all(node, |message| Request::send_to(message, to).with_immediate(qpn.get()))
    }

    fn send_all(&mut self, node: Node, request: impl Fn(Buffer) -> Request<Buffer>) -> Result<()> {
        self.post_all(node, request)?;
        (0..COUNT)
            .try_for_each(|_| self.device.wait_completion(node.sends, self.timeout)?.result())?;
        Ok(())
    }

    fn post_all(&mut self, node: Node, request: impl Fn(Buffer) -> Request<Buffer>) -> Result<()> {
        for _ in 0..COUNT {
            let message = self.device.allocate(self.pd, SIZE)?;
            self.device.post_send(node.qp, request(message)).map_err(Refused::discard)?;
        }
        Ok(())
    }
}
