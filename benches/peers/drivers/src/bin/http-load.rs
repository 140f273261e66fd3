//! Random range requests to web servers on loopback. wrk would be the bottleneck at large sizes,
//! since it receives 8 KiB at a time.
//!
//! `http-load PATH FILE_BYTES BLOCK_BYTES CONNECTIONS SECONDS PORT…` has a thread for each port.

use std::error::Error;
use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const MAX_HEAD_BYTES: usize = 1024;
/// Bodies are thrown away, so they pass through a buffer that stays in the processor's cache.
const RECEIVE_BYTES: usize = 256 << 10;

#[derive(Clone)]
struct Load {
    path: String,
    blocks: usize,
    block: usize,
    deadline: Instant,
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [path, file_bytes, block, connections, seconds, ports @ ..] = &args[..] else {
        return Err("usage: PATH FILE_BYTES BLOCK_BYTES CONNECTIONS SECONDS PORT…".into());
    };
    let (block, began): (usize, _) = (block.parse()?, Instant::now());
    let load = Load {
        path: path.clone(),
        blocks: file_bytes.parse::<usize>()? / block,
        block,
        deadline: began + Duration::from_secs_f64(seconds.parse()?),
    };
    let mut threads = Vec::new();
    for port in ports {
        let (load, port) = (load.clone(), port.parse()?);
        let share = connections.parse::<usize>()?.div_ceil(ports.len());
        threads.push(thread::spawn(move || drive(&load, port, share)));
    }
    let ops = threads.into_iter().map(|it| it.join().expect("a thread panicked"));
    let bytes = ops.sum::<Result<usize>>()? * block;
    println!(r#"{{"bytes": {bytes}, "seconds": {}}}"#, began.elapsed().as_secs_f64());
    Ok(())
}

fn drive(load: &Load, port: u16, connections: usize) -> Result<usize> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let readers: JoinSet<_> = (0..connections).map(|_| read(load.clone(), port)).collect();
        readers.join_all().await.into_iter().sum()
    })
}

async fn read(Load { path, blocks, block, deadline }: Load, port: u16) -> Result<usize> {
    let socket = TcpSocket::new_v4()?;
    rustix::net::sockopt::set_tcp_congestion(&socket, "reno")?;
    let mut stream = socket.connect(([127, 0, 0, 1], port).into()).await?;
    stream.set_nodelay(true)?;
    let (mut request, mut ops) = (Vec::new(), 0);
    let mut buffer = vec![0; block.min(RECEIVE_BYTES) + MAX_HEAD_BYTES];
    while Instant::now() < deadline {
        let first = fastrand::usize(..blocks) * block;
        let last = first + block - 1;
        request.clear();
        write!(request, "GET {path} HTTP/1.1\r\nHost: localhost\r\n")?;
        write!(request, "Range: bytes={first}-{last}\r\n\r\n")?;
        stream.write_all(&request).await?;

        let (mut received, mut expected) = (0, None);
        while expected != Some(received) {
            let start = if expected.is_some() { 0 } else { received };
            match stream.read(&mut buffer[start..]).await? {
                0 => return Err("the server closed a connection".into()),
                bytes => received += bytes,
            }
            if expected.is_none() {
                expected = head_bytes(&buffer[..received])?.map(|head| head + block);
            }
        }
        ops += 1;
    }
    Ok(ops)
}

/// `None` until the whole head is there.
fn head_bytes(reply: &[u8]) -> Result<Option<usize>> {
    let Some(end) = reply.windows(4).position(|it| it == b"\r\n\r\n") else { return Ok(None) };
    if !reply.starts_with(b"HTTP/1.1 206") {
        return Err(format!("the server said: {}", String::from_utf8_lossy(&reply[..end])).into());
    }
    Ok(Some(end + 4))
}
