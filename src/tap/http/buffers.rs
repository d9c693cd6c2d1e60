//! Bounds the memory that large replies take, from their first byte until their clients have read the last.
//!
//! A reply must be whole before the gate can inspect it, so one that finds no room waits, and is never passed on
//! unseen. Room is made by moving inspected replies to unnamed files, so no reply waits for another's slow client.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::Response;
use hyper::body::{Body as _, Frame};
use hyper::header::CONTENT_LENGTH;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::net::forward::body::Body;

/// A reply of up to this size is not counted, and never waits.
pub const SMALL_BYTES: usize = 256 << 10;
const MAX_MEMORY_BYTES: usize = 64 << 20;
const MAX_DISK_BYTES: usize = 1 << 30;
const CHUNK_BYTES: usize = 64 << 10;
/// When the disk has no room either, a client that has read nothing for this long loses its reply.
const STALLED_AFTER: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(10);

type BodyError = Box<dyn Error + Send + Sync>;
/// A response body as the client gets it.
pub type ClientBody = UnsyncBoxBody<Bytes, BodyError>;

pub struct Buffers {
    folder: PathBuf,
    memory_used: Arc<AtomicUsize>,
    disk_used: Arc<AtomicUsize>,
    unsent: Mutex<Vec<Weak<Mutex<Unsent>>>>,
    /// Held while room is made, so that one reply is moved at a time.
    making_room: tokio::sync::Mutex<()>,
    /// Lets one reply go past the limit. Otherwise replies that had each arrived in part would wait for each other.
    exemption: Arc<Semaphore>,
}

/// Bytes that count toward a total until this is dropped.
struct Counted {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Counted {
    fn new(total: &Arc<AtomicUsize>, bytes: usize) -> Counted {
        total.fetch_add(bytes, Ordering::Relaxed);
        Counted { total: total.clone(), bytes }
    }

    /// Returns false, and changes nothing, if the total would pass the limit.
    fn grow_to(&mut self, bytes: usize, limit: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let fits = self.total.fetch_add(more, Ordering::Relaxed) + more <= limit;
        match fits {
            true => self.bytes += more,
            false => _ = self.total.fetch_sub(more, Ordering::Relaxed),
        }
        fits
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// The memory set aside for a reply that is still arriving.
#[derive(Default)]
pub struct Reservation {
    memory: Option<Counted>,
    exemption: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    pub fn is_empty(&self) -> bool {
        self.memory.is_none()
    }
}

/// An inspected reply that its client has yet to read.
struct Unsent {
    place: Place,
    counted: Counted,
    size: usize,
    sent: usize,
    read_at: Instant,
}

enum Place {
    Memory(Bytes),
    Disk(File),
    Dropped,
}

impl Unsent {
    /// The next chunk, as a copy: a slice would keep the whole reply in memory.
    fn next_chunk(&mut self) -> Option<io::Result<Bytes>> {
        let range = self.sent..self.size.min(self.sent + CHUNK_BYTES);
        (self.sent, self.read_at) = (range.end, Instant::now());
        (!range.is_empty()).then(|| match &self.place {
            Place::Memory(bytes) => Ok(Bytes::copy_from_slice(&bytes[range])),
            Place::Disk(file) => {
                let mut chunk = vec![0; range.len()];
                file.read_exact_at(&mut chunk, range.start as u64).map(|()| chunk.into())
            }
            Place::Dropped => Err(io::Error::other("the client had stopped reading")),
        })
    }
}

impl Buffers {
    /// Replies that are moved out of memory go to unnamed files in `folder`.
    pub fn new(folder: PathBuf) -> Buffers {
        let (memory_used, disk_used, unsent, making_room) = Default::default();
        Buffers { folder, memory_used, disk_used, unsent, making_room, exemption: Arc::new(Semaphore::new(1)) }
    }

    /// Waits until an arriving reply may take this many bytes in all.
    pub async fn reserve(&self, reservation: &mut Reservation, bytes: usize) {
        if bytes <= SMALL_BYTES {
            return;
        }
        let Reservation { memory, exemption } = reservation;
        let memory = memory.get_or_insert_with(|| Counted::new(&self.memory_used, 0));
        while bytes > memory.bytes && !memory.grow_to(bytes, MAX_MEMORY_BYTES) {
            let making_room = self.making_room.lock().await;
            match self.least_recently_read(|place| matches!(place, Place::Memory(_))) {
                Some(reply) => {
                    if tokio::task::block_in_place(|| self.move_to_disk(&reply)).is_ok() || self.drop_stalled() {
                        continue;
                    }
                }
                None => {
                    *exemption = exemption.take().or_else(|| self.exemption.clone().try_acquire_owned().ok());
                    if exemption.is_some() {
                        memory.grow_to(bytes, usize::MAX);
                        return;
                    }
                }
            }
            drop(making_room);
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    fn least_recently_read(&self, is_wanted: fn(&Place) -> bool) -> Option<Arc<Mutex<Unsent>>> {
        let all: Vec<_> = self.unsent.lock().iter().filter_map(Weak::upgrade).collect();
        all.into_iter().filter(|reply| is_wanted(&reply.lock().place)).min_by_key(|reply| reply.lock().read_at)
    }

    fn move_to_disk(&self, reply: &Mutex<Unsent>) -> io::Result<()> {
        let bytes = match &reply.lock().place {
            Place::Memory(bytes) => bytes.clone(),
            Place::Disk(_) | Place::Dropped => return Ok(()),
        };
        let mut counted = Counted::new(&self.disk_used, 0);
        if !counted.grow_to(bytes.len(), MAX_DISK_BYTES) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut file = tempfile::tempfile_in(&self.folder)?;
        file.write_all(&bytes)?;
        let mut reply = reply.lock();
        (reply.place, reply.counted) = (Place::Disk(file), counted);
        Ok(())
    }

    /// Drops the reply whose client has been stalled the longest. Returns whether there was one.
    fn drop_stalled(&self) -> bool {
        let Some(reply) = self.least_recently_read(|place| !matches!(place, Place::Dropped)) else { return false };
        let mut reply = reply.lock();
        let is_stalled = reply.read_at.elapsed() >= STALLED_AFTER;
        if is_stalled {
            (reply.place, reply.counted) = (Place::Dropped, Counted::new(&self.disk_used, 0));
        }
        is_stalled
    }

    /// Counts each large part of a response until its client has read it.
    pub fn deliver(self: &Arc<Buffers>, response: Response<Body>) -> Response<ClientBody> {
        let (mut head, mut body) = response.into_parts();
        let mut first = None;
        match body.size_hint().exact() {
            Some(size) if size <= SMALL_BYTES as u64 => return Response::from_parts(head, unbuffered(body)),
            Some(size) => {
                head.headers.insert(CONTENT_LENGTH, size.into());
                // Counted now, since a connection that is already stalled would not ask for it.
                first = body.frame().now_or_never().flatten();
            }
            None => {}
        }
        let buffers = self.clone();
        let first = first.map(|frame| self.in_chunks(frame));
        let later = BodyStream::new(body).map(move |frame| buffers.in_chunks(frame));
        let chunks = stream::iter(first).chain(later).flat_map(stream::iter).map(|chunk| chunk.map(Frame::data));
        Response::from_parts(head, StreamBody::new(chunks).boxed_unsync())
    }

    fn in_chunks(
        &self,
        frame: Result<Frame<Bytes>, hyper::Error>,
    ) -> Box<dyn Iterator<Item = Result<Bytes, BodyError>> + Send> {
        let bytes = match frame.map(|frame| frame.into_data().unwrap_or_default()) {
            Ok(bytes) if bytes.len() > SMALL_BYTES => bytes,
            small => return Box::new(std::iter::once(small.map_err(BodyError::from))),
        };
        let (size, read_at) = (bytes.len(), Instant::now());
        let counted = Counted::new(&self.memory_used, size);
        let reply = Arc::new(Mutex::new(Unsent { place: Place::Memory(bytes), counted, size, sent: 0, read_at }));
        let mut unsent = self.unsent.lock();
        unsent.retain(|reply| reply.strong_count() > 0);
        unsent.push(Arc::downgrade(&reply));
        Box::new(std::iter::from_fn(move || Some(reply.lock().next_chunk()?.map_err(BodyError::from))))
    }
}

pub fn unbuffered(body: Body) -> ClientBody {
    body.map_err(BodyError::from).boxed_unsync()
}
