//! A key-value store whose clients look keys up by one-sided reads, so that the server's program
//! takes no part in a get. A put is a send, which the server stores and answers.
//!
//! Neither side blocks: call `step` after every poll. `docs/key-value.md` has the protocol.
//!
//! ```
//! use bareverbs::Error;
//! use bareverbs_examples::kv::{Answer, Client, Server};
//! use bareverbs_shim::sim::Fabric;
//!
//! let fabric = Fabric::new(1);
//! let (mut board, mut host) = (fabric.node()?, fabric.node()?);
//! let address = (board.view().link().ip(), 7000).into();
//! let mut server = Server::listen(&mut board, address, 16)?;
//! let mut client = Client::connect(&mut host, address)?;
//! let mut answer = |host: &mut _, client: &mut Client| {
//!     fabric.run_until([&mut board, host], |[board, host]| {
//!         while server.step(board)?.is_some() {}
//!         client.step(host)
//!     })
//! };
//!
//! assert_eq!(answer(&mut host, &mut client)?, Answer::Connected);
//! client.put(&mut host, b"fan", b"1200 rpm")?;
//! assert_eq!(answer(&mut host, &mut client)?, Answer::Stored);
//! client.get(&mut host, b"fan")?;
//! assert_eq!(answer(&mut host, &mut client)?, Answer::Found);
//! assert_eq!(client.value(), Some(&b"1200 rpm"[..]));
//! # Ok::<(), Error>(())
//! ```

mod client;
mod protocol;
mod server;

pub use client::{Answer, Client};
pub use protocol::{MAX_KEY_LEN, MAX_VALUE_LEN};
pub use server::{Event, Server};
