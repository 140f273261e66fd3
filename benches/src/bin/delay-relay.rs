//! A link with a round trip: `delay-relay LISTEN TARGET MILLISECONDS`. It needs neither root nor netem.
//!
//! A connection takes one round trip to open, and each reply is held for one. As in TCP, no more than
//! a window is on its way at once.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::thread::{scope, sleep, spawn};
use std::time::{Duration, Instant};

/// Linux's largest send buffer by default.
const WINDOW_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 128 << 10;

fn main() -> anyhow::Result<()> {
    let Ok([listen, target, millis]) = <[_; 3]>::try_from(Vec::from_iter(std::env::args().skip(1)))
    else {
        anyhow::bail!("usage: delay-relay LISTEN TARGET MILLISECONDS");
    };
    let (listener, delay) = (TcpListener::bind(listen)?, Duration::from_millis(millis.parse()?));
    println!("{}", listener.local_addr()?);
    for client in listener.incoming() {
        let (client, target) = (client?, target.clone());
        spawn(move || relay(&client, &TcpStream::connect(target)?, delay));
    }
    Ok(())
}

fn relay(mut client: &TcpStream, mut server: &TcpStream, delay: Duration) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    sleep(delay);
    let ((send, sent), (acknowledge, acknowledged)) = (channel(), channel());
    scope(|threads| {
        threads
            .spawn(move || io::copy(&mut client, &mut server).and(server.shutdown(Shutdown::Both)));
        threads.spawn(move || {
            for (due, piece, bytes) in sent {
                let (due, piece): (Instant, Vec<u8>) = (due, piece);
                sleep(due.saturating_duration_since(Instant::now()));
                client.write_all(&piece[..bytes])?;
                let _ = acknowledge.send((piece, bytes));
            }
            client.shutdown(Shutdown::Both)
        });
        let (send, mut on_the_way) = (send, 0);
        loop {
            let is_full = on_the_way >= WINDOW_BYTES;
            let back =
                if is_full { acknowledged.recv().ok() } else { acknowledged.try_recv().ok() };
            let (mut piece, delivered) = back.unwrap_or_else(|| (vec![0; PIECE_BYTES], 0));
            let bytes = server.read(&mut piece)?;
            on_the_way = on_the_way - delivered + bytes;
            if bytes == 0 || send.send((Instant::now() + delay, piece, bytes)).is_err() {
                return Ok(());
            }
        }
    })
}
