//! The region that an end lets its peer reach.

use anyhow::{Context, Result, ensure};
use bareverbs::{Access, Exposed, Refused, RemoteAddr};

use crate::dice::Dice;
use crate::estate::Guards;
use crate::model::{Image, Work};
use crate::node::Node;

pub(super) struct Target {
    pub(super) start: RemoteAddr,
    pub(super) image: Image,
    /// What unreliable writes bring to each place.
    pub(super) stencil: &'static [u8],
    region: Option<(Exposed, Guards)>,
    /// What it held when it was deregistered. Requests may complete later than that.
    remains: Vec<u8>,
}

impl Target {
    pub(super) fn new(node: &mut Node, len: usize, dice: &mut Dice) -> Result<Option<Self>> {
        let Some((mut buffer, guards)) = node.register(len)? else { return Ok(None) };
        let image = Image::new(dice.noise(len));
        buffer.copy_from_slice(image.initial);
        let access = Access::REMOTE | Access::BIND_WINDOW;
        let exposed = node.device.expose(buffer, access).map_err(Refused::discard)?;
        let (start, stencil, region) = (exposed.remote(), dice.noise(len), Some((exposed, guards)));
        Ok(Some(Self { start, image, stencil, region, remains: Vec::new() }))
    }

    pub(super) const fn len(&self) -> usize {
        self.image.initial.len()
    }

    pub(super) fn token(&self) -> Result<Exposed> {
        Ok(self.region.as_ref().context("the region is gone")?.0.clone())
    }

    /// Checks that a request which has completed has left its bytes.
    pub(super) fn check_place(&self, work: &Work) -> Result<()> {
        let Some((exposed, _)) = &self.region else { return Ok(()) };
        let mut found = vec![0; work.len()];
        exposed.read(work.offset, &mut found)?;
        ensure!(found == self.image.bytes[work.place()], "the peer's memory is not the model's");
        Ok(())
    }

    pub(super) fn deregister(&mut self, node: &mut Node) -> Result<()> {
        let Some((exposed, guards)) = self.region.take() else { return Ok(()) };
        self.remains = vec![0; self.len()];
        exposed.read(0, &mut self.remains)?;
        node.deregister(exposed, guards)
    }

    /// Checks every byte, once both ends are closed.
    pub(super) fn check_remains(self, is_reliable: bool) -> Result<()> {
        if is_reliable {
            self.image.check_in_order(&self.remains)
        } else {
            self.image.check_in_any_order(&self.remains)
        }
    }
}
