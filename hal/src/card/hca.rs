//! A card's registers and doorbells.

/// The registers and doorbells of a host channel adapter: for a PCI card, its first BAR.
///
/// Offsets count bytes. Values are bytes in the order of their addresses, so that byte order is the
/// driver's business. An access that is unaligned or beyond [`byte_len`](Self::byte_len) is as one to
/// a card that is gone: it reads all ones and writes nothing.
///
/// Clones reach the same card. A driver gives one to each core that rings doorbells.
///
/// # Safety
///
/// Every access reaches one and the same card, in the order of the calls, with the width and the
/// ordering that its method states. That holds for as long as any clone lives.
pub unsafe trait Hca: Clone + Send + 'static {
    /// The size of the register space.
    fn byte_len(&self) -> usize;

    /// Reads a 32-bit register, before any later read of memory.
    fn read(&self, offset: usize) -> [u8; 4];

    /// Writes a 32-bit register, after all earlier writes to memory.
    ///
    /// # Safety
    ///
    /// Whatever the card then does to memory is sound.
    unsafe fn write(&self, offset: usize, value: [u8; 4]);

    /// Writes a 64-bit doorbell, after all earlier writes to memory, and does not let it linger in
    /// the CPU. A 64-bit CPU makes one access. A 32-bit one makes two, the lower address first.
    ///
    /// # Safety
    ///
    /// As for [`write`](Self::write). On a 32-bit CPU, no other core rings meanwhile.
    unsafe fn ring(&self, offset: usize, value: [u8; 8]);
}
