//! Lets go of the code that only start-up needed.
//!
//! The kernel maps a program 64 KiB at a time, so starting touches most of ours. Those pages are shared and stay in
//! the page cache either way, but each tap would be charged for them, and a machine runs hundreds of taps.

#[cfg(not(target_os = "linux"))]
pub fn unmap_unused_code() {}

/// What is still in use comes back by itself, with one minor fault for each piece.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
pub fn unmap_unused_code() {
    unsafe extern "C" fn of_object(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the loader passes a valid description, whose table has that many entries.
        let (base, segments) = unsafe {
            let object = &*object;
            (object.dlpi_addr, std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
        };
        let page = rustix::param::page_size();
        for segment in segments.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
            let start = (base + segment.p_vaddr) as usize;
            let (start, end) = (start.next_multiple_of(page), (start + segment.p_filesz as usize) / page * page);
            // SAFETY: these whole pages were never writable, so they read back from the file as they were.
            unsafe { libc::madvise(start as *mut libc::c_void, end.saturating_sub(start), libc::MADV_DONTNEED) };
        }
        // The first object is the program. A preloaded library may have patched itself.
        1
    }
    // SAFETY: the callback has the signature that the loader expects, and uses no data.
    unsafe { libc::dl_iterate_phdr(Some(of_object), std::ptr::null_mut()) };
}
