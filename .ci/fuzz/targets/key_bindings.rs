#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mcpops::fuzzing::key_bindings(bytes));
