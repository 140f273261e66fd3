//! Python's memory as slices that can be filled without the GIL, and ours as a Python buffer.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::{Deref, DerefMut};
use std::{ptr, slice};

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use ringcache_client::Buffer;

use crate::block::Block;
use crate::transfer::Room;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// `bytes` objects of these lengths. `fill` must write all of each, or fail.
pub fn new_bytes<'py>(
    py: Python<'py>,
    lengths: impl Iterator<Item = u64>,
    fill: impl FnOnce(Vec<Room<'_>>) -> PyResult<()>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let blanks = lengths.map(|length| Blank::new(py, length));
    let mut blanks = blanks.collect::<PyResult<Vec<_>>>()?;
    fill(blanks.iter_mut().map(Blank::room).collect())?;
    Ok(blanks.into_iter().map(|blank| blank.object.into_bound(py)).collect())
}

/// A `bytes` object that `read` receives straight into. If the bytes arrive elsewhere, a failed
/// attempt may still be writing to that object, so another is returned.
pub fn receive_bytes<'py>(
    py: Python<'py>,
    length: u64,
    read: impl FnOnce(Buffer) -> PyResult<Block>,
) -> PyResult<Bound<'py, PyAny>> {
    let blank = Blank::new(py, length)?;
    let (object, memory) = (blank.object.bind(py).clone(), blank.memory);
    let block = read(Buffer::over(blank))?;
    let is_in_place = ptr::eq(&block[..], memory);
    Ok(if is_in_place { object } else { PyBytes::new(py, &block).into_any() })
}

/// A `bytes` object that Python has not seen yet, and so may be written.
struct Blank {
    object: Py<PyAny>,
    memory: *mut [u8],
}

// SAFETY: the object keeps the memory alive, and only this value reaches it.
unsafe impl Send for Blank {}
// SAFETY: a shared reference writes nothing.
unsafe impl Sync for Blank {}

impl Blank {
    fn new(py: Python<'_>, length: u64) -> PyResult<Self> {
        let size = isize::try_from(length)?;
        // SAFETY: without a source, Python makes a new object and leaves its bytes to the caller.
        let (object, start) = unsafe {
            let object = ffi::PyBytes_FromStringAndSize(ptr::null(), size);
            (Bound::from_owned_ptr_or_err(py, object)?.unbind(), ffi::PyBytes_AsString(object))
        };
        let memory = ptr::slice_from_raw_parts_mut(start.cast(), length as usize);
        let mut blank = Self { object, memory };
        prefer_huge_pages(blank.room());
        Ok(blank)
    }

    fn room(&mut self) -> Room<'_> {
        // SAFETY: as for `Send`.
        unsafe { slice::from_raw_parts_mut(self.memory.cast(), self.memory.len()) }
    }
}

impl Deref for Blank {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: as for `Send`. A `Buffer` reads only the bytes that it has written.
        unsafe { &*self.memory }
    }
}

impl DerefMut for Blank {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.memory }
    }
}

/// A large object is fresh memory, whose faults would cost more than the read.
fn prefer_huge_pages(room: Room<'_>) {
    let skipped = room.as_ptr().align_offset(HUGE_PAGE_BYTES).min(room.len());
    let aligned = &mut room[skipped..];
    let bytes = aligned.len() / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if bytes > 0 {
        // SAFETY: the range is ours, and the advice changes no content. A refusal only costs speed.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
    }
}

pub fn with_room_of<T>(
    object: &Bound<'_, PyAny>,
    fill: impl FnOnce(Room<'_>) -> PyResult<T>,
) -> PyResult<T> {
    let buffer = PyUntypedBuffer::get(object)?;
    if buffer.readonly() || !buffer.is_c_contiguous() {
        return Err(PyTypeError::new_err("readinto() needs a writable, contiguous buffer"));
    }
    if buffer.len_bytes() == 0 {
        return fill(&mut []);
    }
    // SAFETY: an exported buffer neither moves nor shrinks. As with any `readinto`, the caller must
    // leave it alone meanwhile.
    fill(unsafe { slice::from_raw_parts_mut(buffer.buf_ptr().cast(), buffer.len_bytes()) })
}

/// Lends a read's bytes where they arrived.
#[pyclass(frozen, module = "ringcache._native")]
pub struct Lent(pub Block);

#[pymethods]
impl Lent {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = &this.get().0[..];
        let (start, length) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as isize);
        // SAFETY: the view is read-only and holds a reference to `this`, whose bytes never change.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
