//! Memory that is not registered.

use core::ops::{Deref, DerefMut};

use crate::storage::Block;
use crate::{Arena, Result};

/// Bytes that nothing else refers to: what [`Device::register`](crate::Device::register) takes and
/// [`Device::deregister`](crate::Device::deregister) gives back.
///
/// Make one from a `&'static mut [u8]`, or with the `alloc` feature from a `Vec` or `Box`.
#[derive(Debug)]
pub struct Memory(pub(super) Block<u8>);

impl Memory {
    /// `len` zero bytes from `arena`, aligned to 16.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the arena has no room.
    pub fn zeroed(arena: Arena, len: usize) -> Result<Self> {
        arena.block(len, |_| 0).map(Self)
    }

    /// The bytes as a slice again. If they were allocated, they are never freed.
    pub fn leak(self) -> &'static mut [u8] {
        self.0.leak()
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl From<&'static mut [u8]> for Memory {
    fn from(bytes: &'static mut [u8]) -> Self {
        Self(Block::from_static(bytes))
    }
}

impl<const N: usize> From<&'static mut [u8; N]> for Memory {
    fn from(bytes: &'static mut [u8; N]) -> Self {
        Self(Block::from_static(bytes))
    }
}

#[cfg(feature = "alloc")]
impl From<alloc::boxed::Box<[u8]>> for Memory {
    fn from(bytes: alloc::boxed::Box<[u8]>) -> Self {
        Self(Block::from_box(bytes))
    }
}

#[cfg(feature = "alloc")]
impl From<alloc::vec::Vec<u8>> for Memory {
    fn from(bytes: alloc::vec::Vec<u8>) -> Self {
        bytes.into_boxed_slice().into()
    }
}
