//! One thread's loop for each interface. Each keeps one operation in flight for every buffer.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Instant;

use bytes::BytesMut;
use io_uring::{IoUring, opcode, squeue, types};

use crate::commands::bench::load::Samples;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Op {
    Read,
    Write,
}

pub struct Job {
    pub file: File,
    pub op: Op,
    pub block: u64,
    pub blocks: u64,
}

impl Job {
    fn entry(&self, buffer: &mut [u8]) -> squeue::Entry {
        let (file, length) = (types::Fd(self.file.as_raw_fd()), buffer.len() as u32);
        let offset = any_offset(self.block, self.blocks);
        match self.op {
            Op::Read => opcode::Read::new(file, buffer.as_mut_ptr(), length).offset(offset).build(),
            Op::Write => opcode::Write::new(file, buffer.as_ptr(), length).offset(offset).build(),
        }
    }
}

fn any_offset(block: u64, blocks: u64) -> u64 {
    fastrand::u64(..blocks) * block
}

fn whole(moved: io::Result<usize>, block: u64) -> io::Result<()> {
    match moved? {
        bytes if bytes as u64 == block => Ok(()),
        bytes => Err(io::Error::other(format!("only {bytes} of {block} bytes were moved"))),
    }
}

pub fn uring(job: &Job, mut buffers: Vec<BytesMut>, deadline: Instant) -> io::Result<Samples> {
    let mut ring = IoUring::new(buffers.len().next_power_of_two() as u32)?;
    let mut began = vec![Instant::now(); buffers.len()];
    let mut idle: Vec<_> = (0..buffers.len()).collect();
    let (mut samples, mut outcome) = (Samples::default(), Ok(()));
    loop {
        let now = Instant::now();
        if now < deadline && outcome.is_ok() {
            for slot in idle.drain(..) {
                let entry = job.entry(&mut buffers[slot]).user_data(slot as u64);
                began[slot] = now;
                #[allow(unsafe_code)]
                // SAFETY: the buffer is not touched or freed until its slot is idle again.
                unsafe { ring.submission().push(&entry) }.expect("there is an entry for each slot");
            }
        } else if idle.len() == buffers.len() {
            return outcome.map(|()| samples);
        }
        if let Err(error) = ring.submit_and_wait(1)
            && error.kind() != io::ErrorKind::Interrupted
        {
            // The kernel may still be using them.
            std::mem::forget(buffers);
            return Err(error);
        }
        for completion in ring.completion() {
            let (slot, result) = (completion.user_data() as usize, completion.result());
            let moved = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
            outcome = outcome.and(whole(moved, job.block));
            samples.record(began[slot]);
            idle.push(slot);
        }
    }
}

pub fn tokio_uring(job: &Job, buffers: Vec<BytesMut>, deadline: Instant) -> io::Result<Samples> {
    let Job { op, block, blocks, .. } = *job;
    let entries = buffers.len().next_power_of_two() as u32;
    tokio_uring::Runtime::new(tokio_uring::builder().entries(entries))?.block_on(async {
        let file = Rc::new(tokio_uring::fs::File::from_std(job.file.try_clone()?));
        let samples = Rc::new(RefCell::new(Samples::default()));
        let tasks = buffers.into_iter().map(|mut buffer| {
            let (file, samples) = (file.clone(), samples.clone());
            tokio_uring::spawn(async move {
                let mut now = Instant::now();
                while now < deadline {
                    let offset = any_offset(block, blocks);
                    let moved;
                    (moved, buffer) = match op {
                        Op::Read => file.read_at(buffer, offset).await,
                        Op::Write => file.write_at(buffer, offset).submit().await,
                    };
                    whole(moved, block)?;
                    now = samples.borrow_mut().record(now);
                }
                io::Result::Ok(())
            })
        });
        for outcome in futures::future::join_all(tasks).await {
            outcome??;
        }
        Ok(samples.take())
    })
}

pub fn pread(job: &Job, mut buffers: Vec<BytesMut>, deadline: Instant) -> io::Result<Samples> {
    let (mut samples, mut now) = (Samples::default(), Instant::now());
    while now < deadline {
        let offset = any_offset(job.block, job.blocks);
        match job.op {
            Op::Read => job.file.read_exact_at(&mut buffers[0], offset)?,
            Op::Write => job.file.write_all_at(&buffers[0], offset)?,
        }
        now = samples.record(now);
    }
    Ok(samples)
}
