use bareverbs::Memory;

pub fn lend(bytes: &mut [u8]) -> Memory {
    Memory::from(bytes)
}

fn main() {}
