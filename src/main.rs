fn main() -> std::process::ExitCode {
    throttlesim::cli::main()
}
