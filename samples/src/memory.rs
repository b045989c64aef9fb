//! Four kinds of memory, and a vector addition whose result is checked.

use anyhow::{Result, ensure};

use crate::cuda::{Context, Kernel, call, create, non_blocking_stream, sys};

const COUNT: usize = 4 << 20;
const BYTES: usize = COUNT * size_of::<f32>();
const BLOCK: u32 = 256;

pub fn run() -> Result<()> {
    Context::with_primary(|_| {
        let add = Kernel::load(tracer_kernels::VECTOR_ADD)?;
        let pinned = create!(cuMemAllocHost_v2(_, BYTES))?;
        let device = create!(cuMemAlloc_v2(_, BYTES))?;
        let global = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        let managed = create!(cuMemAllocManaged(_, BYTES / 4, global))?;
        let pageable = vec![2.0f32; COUNT];
        call!(cuMemcpyHtoD_v2(device, pageable.as_ptr().cast(), BYTES))?;
        call!(cuMemsetD8_v2(managed, 0, BYTES / 4))?;
        call!(cuCtxSynchronize())?;

        // SAFETY: the allocation holds `COUNT` floats, and no copy is using it.
        unsafe { std::slice::from_raw_parts_mut(pinned.cast::<f32>(), COUNT) }.fill(1.0);
        let stream = non_blocking_stream()?;
        let input = create!(cuMemAllocAsync(_, BYTES, stream))?;
        let sum = create!(cuMemAllocAsync(_, BYTES, stream))?;
        call!(cuMemcpyHtoDAsync_v2(input, pinned, BYTES, stream))?;
        add.launch(stream, COUNT as u32 / BLOCK, BLOCK, [input, device, sum, COUNT as u64])?;
        call!(cuMemcpyDtoHAsync_v2(pinned, sum, BYTES, stream))?;
        call!(cuMemFreeAsync(input, stream))?;
        call!(cuMemFreeAsync(sum, stream))?;
        call!(cuStreamSynchronize(stream))?;
        // SAFETY: as above; the stream is idle.
        let sums = unsafe { std::slice::from_raw_parts(pinned.cast::<f32>(), COUNT) };
        ensure!(sums.iter().all(|&sum| sum == 3.0), "the vector addition is wrong");

        call!(cuStreamDestroy_v2(stream))?;
        call!(cuMemFree_v2(managed))?;
        call!(cuMemFree_v2(device))?;
        call!(cuMemFreeHost(pinned))?;
        println!("vector_bytes={BYTES}");
        Ok(())
    })
}
