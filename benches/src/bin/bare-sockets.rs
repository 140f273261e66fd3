//! What the kernel alone makes of many connections: an epoll loop answers each short request with a
//! block from memory, and another keeps one request in flight on each. Prints the blocks a second.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

const REQUEST: [u8; 48] = [0; 48];
const DATA_BYTES: usize = 64 << 20;
const RUN: Duration = Duration::from_secs(4);

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    match &words[..] {
        [connections, block] => serve(connections.parse()?, block.parse()?),
        [connections, block, address] => ask(connections.parse()?, block.parse()?, address),
        _ => bail!("usage: bare-sockets CONNECTIONS BYTES [SERVER]"),
    }
}

/// Prints its address, and ends when the client does.
fn serve(connections: usize, block: usize) -> Result<()> {
    let (listener, data) = (TcpListener::bind("127.0.0.1:0")?, vec![1; DATA_BYTES]);
    rustix::net::listen(&listener, i32::MAX)?;
    println!("{}", listener.local_addr()?);
    let sockets = listener.incoming().take(connections).collect::<Result<Vec<_>, _>>()?;
    on_input(&sockets, |_, mut socket| {
        let reply = &data[fastrand::usize(..DATA_BYTES / block) * block..][..block];
        Ok(socket.read_exact(&mut REQUEST.clone()).and_then(|()| socket.write_all(reply)).is_ok())
    })
}

fn ask(connections: usize, block: usize, address: &str) -> Result<()> {
    let sockets = (0..connections).map(|_| TcpStream::connect(address));
    let sockets = sockets.collect::<Result<Vec<_>, _>>()?;
    sockets.iter().try_for_each(|mut socket| socket.write_all(&REQUEST))?;
    let (mut buffer, mut received) = (vec![0; block], vec![0; connections]);
    let (began, mut blocks) = (Instant::now(), 0_u32);
    on_input(&sockets, |number, mut socket| {
        let bytes = socket.read(&mut buffer)?;
        ensure!(bytes > 0, "the server has gone");
        received[number] = (received[number] + bytes) % block;
        if received[number] == 0 {
            blocks += 1;
            socket.write_all(&REQUEST)?;
        }
        Ok(began.elapsed() < RUN)
    })?;
    println!("{}", f64::from(blocks) / began.elapsed().as_secs_f64());
    Ok(())
}

/// Until `take` says to stop.
fn on_input(
    sockets: &[TcpStream],
    mut take: impl FnMut(usize, &TcpStream) -> Result<bool>,
) -> Result<()> {
    let (poller, mut events) = (epoll::create(CreateFlags::CLOEXEC)?, Vec::with_capacity(1024));
    for (number, socket) in (0..).zip(sockets) {
        socket.set_nodelay(true)?;
        epoll::add(&poller, socket, EventData::new_u64(number), EventFlags::IN)?;
    }
    loop {
        epoll::wait(&poller, spare_capacity(&mut events), None)?;
        for number in events.drain(..).map(|event| event.data.u64() as usize) {
            if !take(number, &sockets[number])? {
                return Ok(());
            }
        }
    }
}
