//! Feeds the framing and the tolerant decoding. The first byte is the size of a read.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&chunk_size, bytes)) = input.split_first() {
        mcp_core::connect::check_decoding(bytes, usize::from(chunk_size) + 1);
    }
});
