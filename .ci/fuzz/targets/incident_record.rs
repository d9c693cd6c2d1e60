#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mcpops::fuzzing::incident_record(bytes));
