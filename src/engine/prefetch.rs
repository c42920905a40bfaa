//! A hint to the processor's cache.

const LINE: usize = 64;

/// Starts to fetch a record, if there is one, without waiting for it.
#[inline(always)]
pub fn prefetch<T>(record: Option<&T>) {
    let Some(start) = record.map(|record| std::ptr::from_ref(record).cast::<u8>()) else { return };
    for offset in (0..size_of::<T>()).step_by(LINE).chain([size_of::<T>() - 1]) {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(offset));
    }
}
