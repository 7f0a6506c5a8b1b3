//! The end of a node, once its sessions are gone: it must have all its room again.

use anyhow::{Context, Result, ensure};
use bareverbs::{
    AddressVector, ConnectParams, Cq, Error, Lid, Port, QpAttr, QpConfig, QpSizes, QpState, QpType,
    WindowType,
};
use bareverbs_shim::sim;

use super::{Node, PORT, Table};
use crate::tally::Count;

type Verb<'a, T> = &'a mut dyn FnMut(&mut sim::Node, u8) -> Result<T, Error>;

impl Node {
    pub(crate) fn retire(mut self) -> Result<()> {
        self.relieve();
        if let Some(shelf) = self.shelf.take() {
            self.destroy_shelf(shelf)?;
        }
        ensure!(self.held == [0; _], "the soak itself has kept objects: {:?}", self.held);
        self.listeners.iter().try_for_each(|&listener| self.device.destroy_listener(listener))?;
        self.fill_tables()?;
        self.cqs.into_iter().try_for_each(|cq| self.destroy_cq(cq))?;
        self.device.destroy_pd(self.pd).context("destroy_pd")?;
        let counters = self.counters();
        self.tally.add(Count::Rnr, counters.rnr_naks_received);
        self.tally.add(Count::Cnp, counters.cnps_received);
        self.tally.add(Count::Timeout, counters.timeouts);
        self.tally.add(Count::FullBacklog, self.device.cm_counters().backlog_full);

        let Self { device, arena, free_bytes: [unused, opened], estate, .. } = self;
        let free = arena.free_bytes();
        ensure!(free == opened, "an empty device leaves {free:?} bytes of arena, not {opened:?}");
        drop(device);
        ensure!(arena.free_bytes() == unused, "a device that is gone still has some of its arena");
        estate.return_arena(arena);
        Ok(())
    }

    /// Checks first that it has its whole depth to give.
    pub(super) fn destroy_cq(&mut self, cq: Cq) -> Result<()> {
        let (device, config) = (&mut self.device, QpConfig::rc(self.pd, cq, QpSizes::new(1, 1)));
        let (qp, depth) = (device.create_qp(&config)?, device.cq_depth(cq)? as usize);
        // A failed QP flushes each receive at once, so only the CQ limits them.
        device.modify_qp(qp, &QpAttr::to(QpState::Error))?;
        let room = (0..=depth).take_while(|_| device.post_recv(qp, (), 0).is_ok()).count();
        let taken = device.completions(cq).count();
        ensure!([room, taken] == [depth; 2], "an empty CQ of {depth} took {room} and gave {taken}");
        device.destroy_qp(qp)?;
        Ok(device.destroy_cq(cq)?)
    }

    fn fill_tables(&mut self) -> Result<()> {
        let (pd, ip, lid) = (self.pd, self.addresses[0], Lid::new(0));
        let config = QpConfig::new(QpType::Ud, pd, self.cqs[0], QpSizes::new(1, 1));
        let path = AddressVector::new(Port::FIRST, ip.into(), ip.into());
        let group = |index| std::net::IpAddr::from([239, 1, 0, index]).into();
        for qp in self.fill(Table::Qps, &mut |device, _| device.create_qp(&config))? {
            self.device.destroy_qp(qp)?;
        }
        for buffer in self.fill(Table::Regions, &mut |device, _| device.allocate(pd, 1))? {
            self.device.deregister(buffer).map_err(|refused| refused.error())?;
        }
        let window = WindowType::One;
        for window in
            self.fill(Table::Windows, &mut |device, _| device.create_window(pd, window))?
        {
            self.device.destroy_window(window)?;
        }
        for ah in self.fill(Table::Handles, &mut |device, _| device.create_ah(pd, &path))? {
            self.device.destroy_ah(ah)?;
        }
        let qp = self.device.create_qp(&config)?;
        let mut attach = |device: &mut sim::Node, index| {
            device.attach_multicast(qp, group(index), lid).map(|()| index)
        };
        for index in self.fill(Table::Attachments, &mut attach)? {
            self.device.detach_multicast(qp, group(index), lid)?;
        }
        self.device.destroy_qp(qp)?;
        if self.is_up()? {
            let params = ConnectParams::new();
            for it in
                self.fill(Table::Endpoints, &mut |node, _| node.lookup((ip, PORT), &params))?
            {
                self.device.destroy_endpoint(it)?;
            }
        }
        Ok(())
    }

    fn fill<T>(&mut self, table: Table, create: Verb<'_, T>) -> Result<Vec<T>> {
        let made: Vec<_> =
            (0..=u8::MAX).map_while(|index| create(&mut self.device, index).ok()).collect();
        let (limit, _) = table.of(&self.capacity);
        ensure!(made.len() == limit as usize, "{table:?} has {} of its {limit} slots", made.len());
        Ok(made)
    }
}
