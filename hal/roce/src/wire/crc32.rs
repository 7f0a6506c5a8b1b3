//! The CRC-32 kernel that suits the target: crc32fast, but on a microcontroller one with a 1 KiB table.

#[cfg(not(all(target_os = "none", target_pointer_width = "32")))]
pub(super) use crc32fast::Hasher;
#[cfg(all(target_os = "none", target_pointer_width = "32"))]
pub(super) use small::Hasher;

#[cfg(any(test, all(target_os = "none", target_pointer_width = "32")))]
mod small {
    use crc::{CRC_32_ISO_HDLC, Crc, Digest};

    static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

    /// Has the methods of crc32fast's.
    pub(crate) struct Hasher(Digest<'static, u32>);

    impl Hasher {
        /// Goes on from the bytes whose CRC is `crc`.
        #[inline]
        pub(crate) const fn new_with_initial(crc: u32) -> Self {
            // It takes the register's value, before the reflection and the final inversion.
            Self(CRC.digest_with_initial((!crc).reverse_bits()))
        }

        #[inline]
        pub(crate) const fn update(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        #[inline]
        pub(crate) const fn finalize(self) -> u32 {
            self.0.finalize()
        }
    }

    #[test]
    fn it_agrees_with_crc32fast_from_any_start() {
        let bytes: std::vec::Vec<u8> = (0..=255).collect();
        for (start, split) in [(0, 0), (1, 1), (0x2144_df1c, 48), (u32::MAX, 256)] {
            let mut small = Hasher::new_with_initial(start);
            let mut fast = crc32fast::Hasher::new_with_initial(start);
            small.update(&bytes[..split]);
            small.update(&bytes[split..]);
            fast.update(&bytes);
            assert_eq!(small.finalize(), fast.finalize());
        }
    }
}
