use bareverbs::Buffer;

pub fn duplicate(buffer: Buffer) -> Buffer {
    buffer.clone()
}

fn main() {}
