//! The pingpong example between two nodes, each with no more room than the example asks for.

use std::collections::VecDeque;

use bareverbs::{Error, Gid, Result, Status};
use bareverbs_examples::pingpong::{Event, Options, Player, Role, Stream, Tool, capacity};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Faults, Node};

use crate::arena::{arena, open};

const LARGEST: u32 = 9001;

/// One end of a connection that moves only a few bytes at a time.
struct Trickle<'a> {
    incoming: &'a mut VecDeque<u8>,
    outgoing: &'a mut VecDeque<u8>,
}

impl Stream for Trickle<'_> {
    fn read(&mut self, into: &mut [u8]) -> Result<usize> {
        let len = into.len().min(self.incoming.len()).min(3);
        into.iter_mut().zip(self.incoming.drain(..len)).for_each(|(place, byte)| *place = byte);
        Ok(len)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        let len = bytes.len().min(7);
        self.outgoing.extend(&bytes[..len]);
        Ok(len)
    }
}

fn nodes(fabric: &Fabric) -> [Node; 2] {
    let config = Config::new(capacity(LARGEST));
    [(); 2].map(|()| open(fabric, &config, arena(config.arena_bytes(), 0).unwrap()).unwrap())
}

fn options(node: &mut Node, tool: Tool, role: Role, size: usize) -> Options {
    let gid = Gid::from(node.view().link().ip());
    Options::new(tool, role, gid).with_size(size).with_iterations(40)
}

/// Steps a player until it has nothing to do, and says whether it has finished.
fn advance(player: &mut Player, node: &mut Node, mut stream: Trickle<'_>) -> Result<bool> {
    loop {
        match player.step(node, &mut stream)? {
            Some(Event::Connected { .. }) => {}
            event => return Ok(event == Some(Event::Finished)),
        }
    }
}

/// Plays with the first node as the client, and closes both sides.
fn play(fabric: &Fabric, [a, b]: &mut [Node; 2], tool: Tool, sizes: [usize; 2]) -> Result<()> {
    let (of_a, of_b) =
        (options(a, tool, Role::Client, sizes[0]), options(b, tool, Role::Server, sizes[1]));
    let (mut client, mut server) = (Player::new(a, &of_a)?, Player::new(b, &of_b)?);
    let (there, back) = (&mut VecDeque::new(), &mut VecDeque::new());
    let outcome = fabric.run_until([&mut *a, &mut *b], |[a, b]| {
        loop {
            let client_done = advance(&mut client, a, Trickle { incoming: back, outgoing: there })?;
            let server_done = advance(&mut server, b, Trickle { incoming: there, outgoing: back })?;
            if back.is_empty() {
                return Ok((client_done && server_done).then_some(()));
            }
        }
    });
    outcome.and(client.close(a)).and(server.close(b))
}

/// What a server makes of a client that says this.
fn answer_to(tool: Tool, said: &str) -> Result<Vec<u8>> {
    let [node, _] = &mut nodes(&Fabric::new(1));
    let options = options(node, tool, Role::Server, 1);
    let mut server = Player::new(node, &options)?;
    let (incoming, mut outgoing) = (&mut said.bytes().collect(), VecDeque::new());
    advance(&mut server, node, Trickle { incoming, outgoing: &mut outgoing })?;
    Ok(outgoing.into())
}

#[test]
fn every_tool_finishes_and_leaves_the_device_empty() {
    let fabric = Fabric::new(1);
    let mut nodes = nodes(&fabric);
    for tool in [Tool::Srq, Tool::Rc, Tool::Uc, Tool::Ud, Tool::Srq, Tool::Ud] {
        for size in [1, if tool == Tool::Ud { 4096 } else { LARGEST as usize }] {
            assert_eq!(play(&fabric, &mut nodes, tool, [size; 2]), Ok(()), "{tool:?} {size}");
            nodes.reverse();
        }
    }
}

#[test]
fn the_reliable_tools_finish_over_a_bad_fabric() {
    for (seed, tool) in (0..20).zip([Tool::Rc, Tool::Srq].into_iter().cycle()) {
        let fabric = Fabric::new(seed);
        fabric.set_faults(Faults::new().with_loss(0.02).with_duplication(0.1).with_reordering(0.1));
        assert_eq!(play(&fabric, &mut nodes(&fabric), tool, [3000; 2]), Ok(()), "{fabric:?}");
    }
}

#[test]
fn a_wrong_size_is_an_error() {
    let fabric = Fabric::new(1);
    let mut nodes = nodes(&fabric);
    let mut status = |tool, sizes| play(&fabric, &mut nodes, tool, sizes).unwrap_err().status();
    assert_eq!(status(Tool::Rc, [0, 0]), Status::InvalidParameter);
    assert_eq!(status(Tool::Ud, [4097, 4097]), Status::InvalidParameter);
    assert_eq!(status(Tool::Ud, [99, 100]), Status::BadResponse);
}

#[test]
fn a_server_answers_only_an_address_of_its_own_tool() {
    const LINE: &str = "0000:000011:5e21c4:00000000000000000000ffffc0000201\0";
    let answer = answer_to(Tool::Rc, &[LINE, "done\0"].concat()).unwrap();
    assert_eq!((answer.len(), &answer[..5], answer[51]), (52, &b"0000:"[..], 0));

    for (tool, said) in [
        (Tool::Rc, LINE.replace('e', "x")),
        (Tool::Rc, LINE.replace("0:0", ":00")),
        (Tool::Rc, LINE.repeat(2)),
        (Tool::Srq, LINE.repeat(17)),
    ] {
        let status = answer_to(tool, &said).as_ref().map(drop).map_err(Error::status);
        assert_eq!(status, Err(Status::BadResponse), "{said}");
    }
}
