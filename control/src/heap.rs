//! Keeps glibc's allocator from holding on to what a pass, a long list or a burst of agents took.
#![allow(unsafe_code)]

use std::time::Duration;

/// One heap for all threads, and large buffers outside it. Call it before any thread starts.
pub fn share() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls take only numbers, and no other thread runs yet.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
}

pub async fn keep_trimmed() {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes only a number, and locks the heap itself.
        unsafe {
            nix::libc::malloc_trim(0);
        }
    }
}
