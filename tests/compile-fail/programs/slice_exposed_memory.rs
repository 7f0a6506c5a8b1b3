use bareverbs::Exposed;

pub fn dereference(memory: Exposed) {
    let _ = &*memory;
}

pub fn index(memory: Exposed) {
    let _ = &memory[..];
}

pub fn borrow(memory: Exposed) {
    let _ = memory.as_ref();
}

fn main() {}
