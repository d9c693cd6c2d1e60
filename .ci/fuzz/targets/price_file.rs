#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mcpops::fuzzing::price_file(bytes));
