//! The playground as a WebAssembly module. A question and its answer pass through one buffer, as UTF-8.
//!
//! src/page/assets/engine/wasm.js is the other side.

use std::cell::RefCell;

use throttlesim::page::Playground;
use throttlesim::scenario::MemoryBudget;

/// A module's memory never shrinks, so it cannot be probed. With the largest backlog beside it, this still fits in 32 bits.
const BUDGET: MemoryBudget = MemoryBudget::of_bytes(1e9);

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[link(wasm_import_module = "page")]
unsafe extern "C" {
    safe fn progress(done: f64);
}

/// Gives the buffer this length, and returns its address.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// Replaces the question in the buffer with its answer, and returns that one's length.
#[unsafe(no_mangle)]
pub extern "C" fn answer() -> usize {
    throttlesim::study::limit_memory(BUDGET);
    let answer = Playground::new(None, BUDGET).answer(&String::from_utf8_lossy(&BUFFER.take()), &|done| progress(done));
    let length = answer.len();
    BUFFER.set(answer.into_bytes());
    length
}
