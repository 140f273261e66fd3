//! Python's memory as slices that can be filled without the GIL, and ours as a Python buffer.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::{ptr, slice};

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::block::Block;
use crate::transfer::Room;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// `bytes` objects of these lengths. `fill` must write all of each, or fail.
pub fn new_bytes<'py>(
    py: Python<'py>,
    lengths: impl Iterator<Item = u64>,
    fill: impl FnOnce(Vec<Room<'_>>) -> PyResult<()>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (mut objects, mut rooms) = (Vec::new(), Vec::new());
    for length in lengths {
        let length = isize::try_from(length)?;
        // SAFETY: the object is new and of this length, and nobody else sees it until it is filled.
        // `objects` keeps it alive while `fill` runs.
        let room = unsafe {
            let object = ffi::PyBytes_FromStringAndSize(ptr::null(), length);
            objects.push(Bound::from_owned_ptr_or_err(py, object)?);
            slice::from_raw_parts_mut(ffi::PyBytes_AsString(object).cast(), length as usize)
        };
        prefer_huge_pages(room);
        rooms.push(room);
    }
    fill(rooms)?;
    Ok(objects)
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
