fn main() -> std::process::ExitCode {
    mcpops::main()
}
