//! Two links in one thread, joined by rings of frames as a MAC's descriptors would be.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bareverbs_hal::{Link, LinkBusy, MacAddr};

const MTU: usize = 4200;
/// Room for a frame, in whole cache lines.
const FRAME: usize = 4224;
const DEPTH: usize = 32;

#[repr(align(64))]
struct Frame([u8; FRAME]);

struct Ring {
    queued: VecDeque<(Box<Frame>, usize)>,
    free: Vec<Box<Frame>>,
}

pub(crate) struct End {
    mac: MacAddr,
    outgoing: Rc<RefCell<Ring>>,
    incoming: Rc<RefCell<Ring>>,
}

pub(crate) fn cable() -> [End; 2] {
    let rings = [(); 2].map(|()| {
        let free = (0..DEPTH).map(|_| Box::new(Frame([0; FRAME]))).collect();
        Rc::new(RefCell::new(Ring { queued: VecDeque::with_capacity(DEPTH), free }))
    });
    [0, 1].map(|end: u8| End {
        mac: MacAddr::new([2, 0, 0, 0, 0, end + 1]),
        outgoing: rings[usize::from(end)].clone(),
        incoming: rings[usize::from(1 - end)].clone(),
    })
}

impl Link for End {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        MTU
    }

    fn carrier(&mut self) -> bool {
        true
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let mut ring = self.incoming.borrow_mut();
        let (frame, len) = ring.queued.pop_front()?;
        let result = read(&frame.0[..len]);
        ring.free.push(frame);
        Some(result)
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        let mut ring = self.outgoing.borrow_mut();
        let mut frame = ring.free.pop().ok_or(LinkBusy)?;
        fill(&mut frame.0[..len]);
        ring.queued.push_back((frame, len));
        Ok(())
    }
}
