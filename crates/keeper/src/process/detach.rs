//! Cutting the keeper loose from the server. These calls have no safe form.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::{fs, io, ptr};

/// Closes the descriptors and unblocks the signals that came down from whatever started the process.
///
/// Call it before any file is opened or any thread is started.
pub fn drop_inheritance() -> io::Result<()> {
    let listed = fs::read_dir("/dev/fd")?.flatten();
    let descriptors: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. The listing's own is closed already, which is harmless.
        unsafe { libc::close(descriptor) };
    }
    let mut none = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` fills the set before `sigprocmask` reads it.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
    }
    Ok(())
}

/// Returns true in the new process, and false in the old one, which must exit so that the server can reap it.
pub fn fork_into_new_session() -> io::Result<bool> {
    // SAFETY: the process has one thread, so the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(rustix::process::setsid().map(|_| true)?),
        _ => Ok(false),
    }
}
