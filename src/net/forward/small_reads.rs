//! Keeps a connection's read buffer small.
//!
//! hyper doubles the buffer whenever a read fills it, and keeps it while the response streams. A thousand streams that
//! each began with a long prompt would hold a thousand full buffers.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, Join, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

/// One less than hyper's first buffer.
const MAX_READ_BYTES: usize = 8191;

pub struct SmallReads(OwnedReadHalf);

pub fn with_small_reads(stream: TcpStream) -> Join<SmallReads, OwnedWriteHalf> {
    let (reading, writing) = stream.into_split();
    tokio::io::join(SmallReads(reading), writing)
}

impl AsyncRead for SmallReads {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // Read on the stack, so that a connection that only waits never touches its buffer's pages.
        let mut bytes = [std::mem::MaybeUninit::uninit(); MAX_READ_BYTES];
        let mut small = ReadBuf::uninit(&mut bytes[..buffer.remaining().min(MAX_READ_BYTES)]);
        ready!(Pin::new(&mut self.0).poll_read(cx, &mut small))?;
        buffer.put_slice(small.filled());
        Poll::Ready(Ok(()))
    }
}
