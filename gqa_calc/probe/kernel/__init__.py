"""The CPU kernel: Python that writes LLVM's code for one shape and cache format, on this host's vectors."""
