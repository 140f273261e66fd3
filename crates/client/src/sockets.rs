//! Which user of this host holds a TCP socket, as the kernel's `sock_diag` tells it.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use socket2::{Domain, Protocol, Socket, Type};

const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const AF_NETLINK: i32 = 16;
const IPPROTO_TCP: u8 = 6;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const HEADER_BYTES: usize = 16;
/// The sizes of `inet_diag_req_v2` and `inet_diag_msg`.
const REQUEST_BYTES: usize = 56;
const REPLY_BYTES: usize = 72;
/// ESTABLISHED, FIN_WAIT1 and FIN_WAIT2: its holder can still receive.
const CONNECTED: [u8; 3] = [1, 4, 5];
const LISTEN: [u8; 1] = [10];

/// Whether the other end of a connection is on this host, by any of the host's addresses.
pub fn is_local(own: SocketAddr, other: SocketAddr) -> bool {
    let [own_ip, other_ip] = [own, other].map(|address| address.ip().to_canonical());
    let mut source = other;
    source.set_port(0);
    // Nothing is sent. Where any address may be bound, only the host's own have a route out.
    let has_address = || match UdpSocket::bind(source).and_then(|socket| socket.connect(own)) {
        Ok(()) => true,
        Err(error) => !matches!(
            error.kind(),
            io::ErrorKind::AddrNotAvailable
                | io::ErrorKind::NetworkUnreachable
                | io::ErrorKind::InvalidInput
        ),
    };
    own_ip.is_loopback() || other_ip.is_loopback() || own_ip == other_ip || has_address()
}

/// The user id at the other end of a connection. `None` if no process holds that end.
pub fn peer_uid(own: SocketAddr, other: SocketAddr) -> io::Result<Option<u32>> {
    owner(other, own, &CONNECTED)
}

/// The user id that takes connections to `address`.
pub fn listener_uid(address: SocketAddr) -> io::Result<Option<u32>> {
    let any: IpAddr = match address.ip().to_canonical() {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    owner(address, (any, 0).into(), &LISTEN)
}

fn owner(local: SocketAddr, remote: SocketAddr, states: &[u8]) -> io::Result<Option<u32>> {
    let protocol = Protocol::from(NETLINK_SOCK_DIAG);
    let mut kernel = Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, Some(protocol))?;
    // The answer is queued before the send returns.
    kernel.set_nonblocking(true)?;
    kernel.send(&request(local, remote))?;
    let mut reply = [0; 1024];
    let length = kernel.read(&mut reply)?;
    let word = |at| u32::from_ne_bytes(std::array::from_fn(|i| reply[HEADER_BYTES + at + i]));
    if reply[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() || length < HEADER_BYTES + REPLY_BYTES {
        let error = io::Error::from_raw_os_error((word(0) as i32).wrapping_neg());
        return if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) };
    }
    // A listener answers for a connection that is gone. A closed socket has no inode, and may
    // report user 0.
    let (state, uid, inode) = (reply[HEADER_BYTES + 1], word(64), word(68));
    Ok((states.contains(&state) && inode != 0).then_some(uid))
}

/// An IPv6 socket with mapped addresses is found by the IPv4 ones.
fn request(local: SocketAddr, remote: SocketAddr) -> Vec<u8> {
    let octets = |address: SocketAddr| match address.ip().to_canonical() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(ip) => ip.octets().into(),
    };
    let family = if local.ip().to_canonical().is_ipv4() { AF_INET } else { AF_INET6 };
    let interface = if let SocketAddr::V6(local) = local { local.scope_id() } else { 0 };
    let (sequence_and_port, all_states, no_cookie) = ([0; 8], [0xff; 4], [0xff; 8]);
    [
        &((HEADER_BYTES + REQUEST_BYTES) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_port,
        &[family, IPPROTO_TCP, 0, 0],
        &all_states,
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &octets(local),
        &octets(remote),
        &interface.to_ne_bytes(),
        &no_cookie,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_a_socket_that_a_process_holds_has_an_owner() {
        let me = Some(rustix::process::geteuid().as_raw());
        let mapped = "::ffff:127.0.0.1";
        for (listen, dial) in [
            ("127.0.0.1", "127.0.0.1"),
            ("127.9.9.9", "127.9.9.9"),
            ("::1", "::1"),
            (mapped, "127.0.0.1"),
            ("127.0.0.1", mapped),
        ] {
            let listener = TcpListener::bind((listen, 0)).unwrap();
            let client = TcpStream::connect((dial, listener.local_addr().unwrap().port())).unwrap();
            assert_eq!(listener_uid(client.peer_addr().unwrap()).unwrap(), me, "{listen} {dial}");
            let (server, other) = listener.accept().unwrap();
            let own = server.local_addr().unwrap();
            assert!(is_local(own, other));
            assert_eq!(peer_uid(own, other).unwrap(), me, "{listen} {dial}");
            client.shutdown(Shutdown::Write).unwrap();
            assert_eq!(peer_uid(own, other).unwrap(), me, "half closed");
            drop(client);
            assert_eq!(peer_uid(own, other).unwrap(), None, "closed");
            drop(server);
            assert_eq!(peer_uid(own, other).unwrap(), None, "in TIME_WAIT");
            assert_eq!(peer_uid(other, own).unwrap(), None, "only its listener is left");
        }
    }
}
