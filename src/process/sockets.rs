//! Finds the user at the other end of a loopback connection, in the kernel's table of IPv4 sockets.

use std::net::SocketAddr;

/// How often the table is read for a socket that is not in it. A reading can skip rows while other sockets close.
const READINGS: usize = 3;

/// Whether the client of our listener at `server` belongs to another user, or has already closed its socket. It is
/// false on a system that has no such table.
pub fn is_another_users_client(client: SocketAddr, server: SocketAddr) -> bool {
    let (client, server) = (as_listed(client), as_listed(server));
    let mut lists_our_listener = false;
    for _ in 0..READINGS {
        let table = std::fs::read_to_string("/proc/self/net/tcp").unwrap_or_default();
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

fn as_listed(address: SocketAddr) -> String {
    match address {
        SocketAddr::V4(address) => format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port()),
        SocketAddr::V6(address) => address.to_string(),
    }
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
    }
}
