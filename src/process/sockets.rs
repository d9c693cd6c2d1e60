//! Finds the user at the other end of a loopback connection, in the kernel's tables of sockets.

use std::net::{IpAddr, SocketAddr};

/// How often the table is read for a socket that is not in it. A reading can skip rows while other sockets close.
const READINGS: usize = 3;

/// Whether the client of our listener at `server` belongs to another user, or has already closed its socket. It is
/// false on a system that has no such table.
pub fn is_another_users_client(client: SocketAddr, server: SocketAddr) -> bool {
    // A socket for both IPv4 and IPv6, as Java and .NET open, is listed with the IPv6 form of its IPv4 addresses.
    let as_ipv6 = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => SocketAddr::new(ip.to_ipv6_mapped().into(), address.port()),
        IpAddr::V6(_) => address,
    };
    let tables = [("tcp", [client, server]), ("tcp6", [client, server].map(as_ipv6))];
    let mut lists_our_listener = false;
    for (name, addresses) in (0..READINGS).flat_map(|_| tables) {
        let [client, server] = addresses.map(as_listed);
        let table = std::fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default();
        for row in table.lines().filter(|row| row.contains(&server)) {
            lists_our_listener = true;
            // A closed socket has no inode, and is listed as root's.
            if let [_, local, remote, _, _, _, _, user, _, inode, ..] = Vec::from_iter(row.split_whitespace())[..]
                && local == client
                && remote == server
                && inode != "0"
            {
                return user.parse() != Ok(rustix::process::geteuid().as_raw());
            }
        }
    }
    lists_our_listener
}

/// An address as the tables write it: each four bytes as one number in the machine's byte order.
fn as_listed(address: SocketAddr) -> String {
    let bytes = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words = bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    format!("{}:{:04X}", String::from_iter(words), address.port())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_an_open_socket_of_our_user_is_our_client() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        assert!(!is_another_users_client(client.local_addr().unwrap(), server));
        assert!(is_another_users_client("127.0.0.1:0".parse().unwrap(), server));
        // A machine without IPv6 cannot open this one.
        if let Ok(for_both) = TcpStream::connect(("::ffff:127.0.0.1", server.port())) {
            let seen = SocketAddr::new(server.ip(), for_both.local_addr().unwrap().port());
            assert!(!is_another_users_client(seen, server));
        }
    }
}
